"""A paho client set up from the [broker] table, for intake and for the commands that use the broker."""

import contextlib
import io
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion

from offnominal_agent.config import Broker
from offnominal_agent.config.secrets import broker_password
from offnominal_agent.errors import UserError

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def address(broker: Broker) -> tuple[str, int]:
    url = urlsplit(broker.url)
    return url.hostname or "", url.port or (8883 if url.scheme == "mqtts" else 1883)


def secure(client: Client, broker: Broker) -> None:
    """Gives the client its credentials and certificates."""
    if broker.username:
        client.username_pw_set(broker.username, broker_password(broker))
    if not broker.url.startswith("mqtts:"):
        return
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    except OSError as error:
        files = ", ".join(str(path) for path in (broker.ca_file, broker.cert_file, broker.key_file) if path)
        raise UserError(f"[broker] cannot use the certificates in {files}: {error.strerror}") from None
    client.tls_set_context(context)


@contextlib.contextmanager
def connect(broker: Broker) -> Iterator[Client]:
    """A connected client with a thread of its own and no lasting session."""
    version = MQTTProtocolVersion.MQTTv5 if broker.protocol == "5" else MQTTProtocolVersion.MQTTv311
    client = Client(CallbackAPIVersion.VERSION2, protocol=version)
    secure(client, broker)
    answered, answers = threading.Event(), []

    def on_connect(client: Client, userdata: Any, flags: Any, reason: Any, properties: Any) -> None:
        answers.append(reason)
        answered.set()

    client.on_connect = on_connect
    try:
        client.connect(*address(broker))
    except OSError as error:
        raise UserError(f"cannot reach the broker at {broker.url}: {error.strerror or error}") from None
    client.loop_start()
    try:
        if not answered.wait(10) or answers[0].is_failure:
            raise UserError(
                f"the broker at {broker.url} refused us: {answers[0] if answers else 'no answer'}"
            )
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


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
