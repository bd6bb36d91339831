"""What a worker has to publish, until it next reports."""

from typing import Any
from urllib.parse import quote

import msgspec

from offnominal_agent.config import Config
from offnominal_agent.core.message import Publication


class Outbox(msgspec.Struct):
    publications: list[Publication] = []
    urgent: bool = False
    """An episode has opened or got worse, so a save should not wait."""


def publication(config: Config, monitor: str, leaf: str, body: Any, **how: Any) -> Publication:
    topic = f"{config.broker.prefix}/{quote(monitor, safe=' ')}/{leaf}"
    return Publication(topic, msgspec.json.encode(body), **how)
