"""A paho client whose socket is read and written a batch at a time, which is most of intake's speed."""

import contextlib
import io
import socket
import ssl
import time
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BufferedSocket:
    """Stands between paho and the socket, so that a batch costs one read and one write."""

    def __init__(self, raw: socket.socket) -> None:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._raw = raw
        self.incoming = io.BytesIO()
        """What paho will read."""
        self.outgoing = bytearray()
        self.fileno = raw.fileno
        self.setblocking = raw.setblocking

    def arrived(self) -> bytes:
        """It asks for more than a TLS record holds, so select misses nothing. Raises OSError at the end."""
        try:
            data = self._raw.recv(2**18)
        except _WOULD_BLOCK:
            return b""
        if not data:
            raise ConnectionError("the broker closed it")
        return data

    def recv(self, size: int) -> bytes:
        if data := self.incoming.read(size):
            return data
        raise BlockingIOError

    def send(self, data: bytes) -> int:
        self.outgoing += data
        return len(data)

    def flush(self) -> None:
        # A connection that has failed shows itself at the next read.
        with contextlib.suppress(OSError):
            while self.outgoing:
                del self.outgoing[: self._raw.send(self.outgoing)]

    def close(self) -> None:
        self.flush()
        self._raw.close()


class BufferedClient(Client):
    """For a loop of one's own, which reads with `arrived` and gives paho only the packets that it needs."""

    wire: BufferedSocket

    def arrived(self) -> bytes:
        if data := self.wire.arrived():
            # Or the keep-alive would give up on a broker whose answer is queued behind a backlog.
            self._last_bytes_received = time.monotonic()
        return data

    def handle(self, packet: bytes) -> MQTTErrorCode:
        self.wire.incoming = io.BytesIO(packet)
        return self.loop_read()

    def _create_socket(self) -> Any:
        raw: Any = super()._create_socket()
        self.wire = BufferedSocket(raw)
        return self.wire
