"""Publishes a history file as a plant would have sent it."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec
from paho.mqtt.client import MQTTMessageInfo

from offnominal_agent.config import Config, Monitor
from offnominal_agent.core.samples import ABSENT, SECOND, Flag
from offnominal_agent.core.timestamps import iso
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.files.sample_files import burst_payloads
from offnominal_agent.files.tables import Table
from offnominal_agent.sources.mqtt.client import connect

Sending = tuple[int, str, bytes]
"""The time by the file, the topic and the payload."""
_IN_FLIGHT = 1000
_LONGEST_PAUSE = 10.0


def publish_file(config: Config, name: str, path: Path, speed: float) -> int:
    """Rows keep their own times, so that they score as they do in the file. Returns the count of messages."""
    monitor, asset = config.monitor(name), name.partition(".")[2]
    topics = Topics(monitor)
    if monitor.format in ("influx", "sparkplug") or monitor.topics[0].startswith("spBv1.0/"):
        raise UserError(f"{name} does not read JSON, which is what replay sends. Use: offnominal-train score")
    if monitor.kind == "frames":
        return _publish(config, _frames(ImageFolder(path), monitor, topics, asset), speed)
    if monitor.kind == "waveform":
        topic, bursts = topics.publish_topic(None, asset), burst_payloads(path, [])
        sendings = ((number * SECOND, topic, payload) for number, (_, payload) in enumerate(bursts))
        return _publish(config, sendings, speed)
    return _publish(config, _rows(Table(path, monitor), monitor, topics, asset), speed)


def _frames(folder: ImageFolder, monitor: Monitor, topics: Topics, asset: str) -> Iterator[Sending]:
    """One a second, each with its file's name as the part id."""
    topic = topics.publish_topic(None, asset)
    about = {monitor.asset_field: asset or "replay"} if monitor.asset_field else {}
    for note in folder.notes:
        click.echo(note, err=True)
    for number, frame in enumerate(folder):
        if frame.oversized:
            click.echo(f"Skipped {frame.name}, which is too large to send.", err=True)
            continue
        part = "/".join(Path(frame.name).parts[-2:])
        said = {monitor.part_field or "part": part, monitor.image_field or "image": frame.body}
        yield number * SECOND, topic, msgspec.json.encode(about | said)


def _rows(table: Table, monitor: Monitor, topics: Topics, asset: str) -> Iterator[Sending]:
    tags = {channel: topics.publish_topic(channel, asset) for channel in table.channels}
    about = {monitor.asset_field: asset or "replay"} if monitor.asset_field else {}
    for chunk in table.chunks():
        samples = chunk.samples
        for when, row, flag in zip(
            samples.times.tolist(), samples.values, samples.flags.tolist(), strict=True
        ):
            stamp = {} if flag & Flag.UNTIMED else {monitor.time_field or "time": iso(when)}
            said: dict[str, Any] = {
                channel: samples.words.get(value, value)
                for channel, value in zip(samples.channels, row.tolist(), strict=True)
                if value != ABSENT
            }
            if topics.topic_per_tag:
                for channel, value in said.items():
                    yield when, tags[channel], msgspec.json.encode(stamp | about | {"value": value})
            elif said:
                yield when, tags[table.channels[0]], msgspec.json.encode(stamp | about | said)


def _publish(config: Config, sendings: Iterator[Sending], speed: float) -> int:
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
