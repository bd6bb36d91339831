"""Tells systemd that the agent is ready, reloading, alive or stopping, as sd_notify(3) describes."""

import contextlib
import os
import socket
import time


class Notifier:
    """Does nothing unless systemd asked for it."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no child can speak for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval = int(os.environ.pop("WATCHDOG_USEC", 0)) / 1e6 / 4
        self._alive_at = float("-inf")

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def alive(self) -> None:
        """Call it often, and only from the loop whose health it vouches for."""
        if self._interval and time.monotonic() - self._alive_at >= self._interval:
            self._alive_at = time.monotonic()
            self._send("WATCHDOG=1")

    def _send(self, state: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line, contextlib.suppress(OSError):
                line.settimeout(1)
                line.sendto(state.encode(), self._address)
