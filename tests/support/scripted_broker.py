"""An MQTT 5 broker for one client, which says what a test tells it to and notes what it is sent."""

import contextlib
import socket
import threading

from offnominal_agent.sources.mqtt.control import variable_integer
from offnominal_agent.sources.mqtt.packets import Splitter
from tests.support.services import packet


def reason_string(words):
    """Properties that hold only this."""
    return bytes([len(words) + 3, 31]) + len(words).to_bytes(2) + words.encode()


class ScriptedBroker:
    def __init__(self, properties=b"", answer=lambda topic, payload: b""):
        """`properties` go in its CONNACK. `answer` gives the end of a PUBACK, or None for no PUBACK."""
        self.properties, self.answer, self.acknowledges_subscriptions = properties, answer, True
        self.published, self.subscribed, self.keepalives, self.pings = [], [], [], 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        self._line = None
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        for end in filter(None, (self._listener, self._line)):
            with end, contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def send(self, data):
        self._line.sendall(data)

    def cut(self):
        self._line.shutdown(socket.SHUT_RDWR)

    def payloads(self, topic):
        return [payload for to, _, payload in self.published if to == topic]

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                self._line = self._listener.accept()[0]
                splitter = Splitter(self._on_publish, self._on_other, modern=True)
                with self._line, contextlib.suppress(OSError):
                    while data := self._line.recv(65_536):
                        splitter.feed(data)

    def _on_publish(self, flags, topic, mid, payload):
        self.published.append((topic.decode(), mid, payload))
        if mid and (ending := self.answer(topic.decode(), payload)) is not None:
            self.send(packet(0x40, mid.to_bytes(2) + ending))

    def _on_other(self, whole):
        kind, body = whole[0] >> 4, whole[variable_integer(whole, 1)[1] :]
        if kind == 1:
            self.keepalives.append(int.from_bytes(body[8:10]))
            self.send(
                packet(0x20, bytes([len(self.keepalives) > 1, 0, len(self.properties)]) + self.properties)
            )
        elif kind == 8:
            filters, at = [], sum(variable_integer(body, 2))
            while at < len(body):
                end = at + 2 + int.from_bytes(body[at : at + 2])
                filters.append(body[at + 2 : end].decode())
                at = end + 1
            self.subscribed.append(filters)
            if self.acknowledges_subscriptions:
                self.send(packet(0x90, body[:2] + b"\0" + b"\1" * len(filters)))
        elif kind == 12:
            self.pings += 1
            self.send(b"\xd0\0")
        return True
