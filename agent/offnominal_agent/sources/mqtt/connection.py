"""One connection to the broker. It is read and written a batch at a time, which is most of intake's speed."""

import contextlib
import socket
import ssl
import time

from offnominal_agent.config import Broker
from offnominal_agent.sources.mqtt import control
from offnominal_agent.sources.mqtt.client import address, tls_context

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_CONNECT_SECONDS = 5


class Connection:
    def __init__(self, broker: Broker, *, modern: bool) -> None:
        """Raises OSError if the broker cannot be reached."""
        host, port = address(broker)
        context = tls_context(broker)
        self._socket = socket.create_connection((host, port), _CONNECT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if context:
            self._socket = context.wrap_socket(self._socket, server_hostname=host)
        self._socket.setblocking(False)
        self.fileno = self._socket.fileno
        self.modern, self.terms = modern, control.Terms()
        self.outgoing = bytearray()
        self.pings = self.pongs = 0
        """A broker works in order, so its answer to a ping shows that it has taken all that went before."""
        self._mid = 0
        self._heard_at = self._pinged_at = self._awaited_since = time.monotonic()

    def arrived(self) -> bytes:
        """It asks for more than a TLS record holds, so select misses nothing. Raises OSError at the end."""
        try:
            data = self._socket.recv(2**18)
        except _WOULD_BLOCK:
            return b""
        if not data:
            raise ConnectionError("the broker closed it")
        self._heard_at = time.monotonic()
        return data

    def next_mid(self) -> int:
        self._mid = self._mid % control.PACKET_IDS + 1
        return self._mid

    def ping(self) -> None:
        self._pinged_at = time.monotonic()
        if self.pongs >= self.pings:
            self._awaited_since = self._pinged_at
        self.pings += 1
        self.outgoing += control.PING

    def keep_alive(self, seconds: float) -> bool:
        """Returns whether the broker still answers. Any bytes will do: its answer may be behind a backlog."""
        if time.monotonic() - self._pinged_at >= seconds:
            self.ping()
        return (
            self.pongs >= self.pings or time.monotonic() - max(self._awaited_since, self._heard_at) < seconds
        )

    def flush(self) -> None:
        # A connection that has failed shows itself at the next read.
        with contextlib.suppress(OSError):
            while self.outgoing:
                del self.outgoing[: self._socket.send(self.outgoing)]

    def close(self) -> None:
        self.flush()
        self._socket.close()
