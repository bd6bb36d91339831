"""What the [broker] table says of reaching the broker, and a paho client for the commands that use it."""

import contextlib
import os
import ssl
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from offnominal_agent.config import Broker
from offnominal_agent.errors import UserError


def address(broker: Broker) -> tuple[str, int]:
    url = urlsplit(broker.url)
    return url.hostname or "", url.port or (8883 if url.scheme == "mqtts" else 1883)


def secure(client: Client, broker: Broker) -> None:
    """Gives the client its credentials and certificates."""
    if broker.username:
        client.username_pw_set(broker.username, broker_password(broker))
    if context := tls_context(broker):
        client.tls_set_context(context)


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    if not broker.url.startswith("mqtts:"):
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    except OSError as error:
        files = ", ".join(str(path) for path in (broker.ca_file, broker.cert_file, broker.key_file) if path)
        raise UserError(f"[broker] cannot use the certificates in {files}: {error.strerror}") from None
    return context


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


def broker_password(broker: Broker) -> str | None:
    """Secrets stay out of the config file: it names a file or a variable that holds each."""
    if broker.password_file:
        try:
            return broker.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise UserError(f"[broker] password_file {broker.password_file}: {error.strerror}") from None
    if broker.password_env and broker.password_env not in os.environ:
        raise UserError(f"[broker] password_env names {broker.password_env}, which is not set")
    return os.environ[broker.password_env] if broker.password_env else None
