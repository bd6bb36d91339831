"""A history file's rows as JSON messages. They keep their own times, and so score as in the file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from offnominal_agent.config import Monitor
from offnominal_agent.core.samples import ABSENT, Flag
from offnominal_agent.core.timestamps import iso
from offnominal_agent.core.topics import Topics
from offnominal_agent.files.tables import Table
from offnominal_agent.kinds.histories import Histories, opened
from offnominal_agent.kinds.sensors import Sensors
from offnominal_agent.sinks.mqtt.replay import Sending, in_time_order


def file_messages(kind: Sensors, path: Path, asset: str) -> Iterator[Sending]:
    """With no `asset`, the rows of every asset that the file names."""
    histories = Histories(kind, path)
    return in_time_order(
        row_messages(opened(kind, histories.of(each, [])), kind.monitor, each)
        for each in ([asset] if asset else histories.assets or [""])
    )


def row_messages(table: Table, monitor: Monitor, asset: str) -> Iterator[Sending]:
    topics = Topics(monitor)
    tags = {channel: topics.publish_topic(channel, asset) for channel in table.channels}
    about = topics.asset_fields(asset)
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
