"""Publishes a history file as a plant would have sent it."""

import heapq
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import click
from paho.mqtt.client import MQTTMessageInfo

from offnominal_agent.config import Config, Monitor
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.topics import SPARKPLUG
from offnominal_agent.errors import UserError
from offnominal_agent.sources.mqtt.client import connect

Sending = tuple[int, str, bytes]
"""The time by the file, the topic and the payload."""
_IN_FLIGHT = 1000
_LONGEST_PAUSE = 10.0


def check_replayable(name: str, monitor: Monitor) -> None:
    if monitor.has_stream:
        raise UserError(f"{name} reads a stream, and has no topic to publish to. Use: offnominal-train score")
    if monitor.format not in ("auto", "json", "value") or monitor.topics[0].startswith(f"{SPARKPLUG}/"):
        raise UserError(f"{name} does not read JSON, which is what replay sends. Use: offnominal-train score")


def in_time_order(streams: Iterable[Iterator[Sending]]) -> Iterator[Sending]:
    return heapq.merge(*streams, key=lambda sending: sending[0])


def publish(config: Config, sendings: Iterator[Sending], speed: float) -> int:
    """Returns the count of messages."""
    unconfirmed: list[MQTTMessageInfo] = []
    count, previous = 0, None
    bar = click.progressbar(sendings, label="Publishing", show_pos=True, hidden=not speed, file=sys.stderr)
    with connect(config.broker) as client, bar:
        due = time.monotonic()
        for count, (when, topic, payload) in enumerate(bar, 1):  # noqa: B007
            if speed and previous is not None:
                due += min((when - previous) / SECOND / speed, _LONGEST_PAUSE)
                time.sleep(max(due - time.monotonic(), 0))
            previous = when
            unconfirmed.append(client.publish(topic, payload, qos=1))
            if len(unconfirmed) == _IN_FLIGHT:
                _confirm(config, unconfirmed)
        _confirm(config, unconfirmed)
    return count


def _confirm(config: Config, unconfirmed: list[MQTTMessageInfo]) -> None:
    """Empties the list. The last is waited for first, so that there is only one wait."""
    with suppress(RuntimeError):
        while unconfirmed:
            unconfirmed[-1].wait_for_publish(30)
            if not unconfirmed[-1].is_published():
                break
            unconfirmed.pop()
    if unconfirmed:
        raise UserError(f"the broker at {config.broker.url} stopped taking messages.")
