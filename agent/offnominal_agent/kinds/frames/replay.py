"""A folder of images as a camera's messages."""

from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from offnominal_agent.config import Monitor
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.topics import Topics
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.sinks.mqtt.replay import Sending


def frame_messages(folder: ImageFolder, monitor: Monitor, asset: str) -> Iterator[Sending]:
    """One a second, each with its file's name as the part id."""
    topics = Topics(monitor)
    topic, about = topics.publish_topic(None, asset), topics.asset_fields(asset)
    for note in folder.notes:
        click.echo(note, err=True)
    for number, frame in enumerate(folder):
        if frame.oversized:
            click.echo(f"Skipped {frame.name}, which is too large to send.", err=True)
            continue
        part = "/".join(Path(frame.name).parts[-3 if monitor.mode else -2 :])
        said: dict[str, object] = {
            monitor.part_field or "part": part,
            monitor.image_field or "image": frame.body,
        }
        if monitor.mode:
            said[monitor.mode] = frame.mode or folder.own_product
        yield number * SECOND, topic, msgspec.json.encode(about | said)
