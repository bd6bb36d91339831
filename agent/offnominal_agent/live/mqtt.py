"""A paho client set up from the [broker] table, for intake and for the commands that use the broker."""

import contextlib
import io
import socket
import ssl
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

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
def visit(broker: Broker) -> Iterator[Client]:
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
    """paho makes four system calls to read and acknowledge a message. This makes two a batch."""

    def __init__(self, raw: socket.socket) -> None:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._raw = raw
        self._incoming = io.BytesIO()
        self._size = 0
        self._ended = False
        self.outgoing = bytearray()
        self.fileno = raw.fileno
        self.setblocking = raw.setblocking

    def fill(self) -> None:
        """Reads what has arrived. It asks for more than a TLS record holds, so select misses nothing."""
        try:
            data = self._raw.recv(2**18)
        except _WOULD_BLOCK:
            return
        except OSError:
            data = b""
        self._incoming, self._size, self._ended = io.BytesIO(data), len(data), not data

    def unread(self) -> bool:
        return self._ended or self._incoming.tell() < self._size

    def recv(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if data or self._ended:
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
    """For a loop of one's own: `wire.fill()`, `loop_read()` while `wire.unread()`, and `wire.flush()`."""

    wire: BufferedSocket

    def _create_socket(self) -> Any:
        raw: Any = super()._create_socket()
        self.wire = BufferedSocket(raw)
        return self.wire
