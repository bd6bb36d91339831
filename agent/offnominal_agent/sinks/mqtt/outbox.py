"""What a worker has to publish, until it next reports."""

from typing import Any
from urllib.parse import quote

import msgspec

from offnominal_agent.config import Config
from offnominal_agent.core.message import BareVerdict, Publication


class Outbox(msgspec.Struct):
    publications: list[Publication] = []
    bare_verdicts: list[BareVerdict] = []
    urgent: bool = False
    """An episode has opened or got worse, so a save should not wait."""


def topic_of(config: Config, monitor: str, leaf: str) -> str:
    return f"{config.broker.prefix}/{quote(monitor, safe=' ')}/{leaf}"


def publication(config: Config, monitor: str, leaf: str, body: Any, **how: Any) -> Publication:
    topic = topic_of(config, monitor, leaf)
    return Publication(topic, msgspec.json.encode(body), expendable=leaf == "verdict", **how)


def cleared_state(config: Config, monitor: str) -> Publication:
    """An empty retained message takes the monitor's state off the broker."""
    return Publication(topic_of(config, monitor, "state"), b"", retain=True)
