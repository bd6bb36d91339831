"""Finds the field or tag that tells apart several machines on one topic."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from offnominal_agent.config import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.kinds.sensors import Sensors
from offnominal_agent.onboarding.draft import SENSOR_DETECTOR
from offnominal_agent.onboarding.stream import Stream

_ASSET_WORDS = ("asset", "machine", "equipment", "device", "station", "node", "line", "sensor", "host")
_JSON_KEY = re.compile(r'"([\w-]{1,64})"\s*:')
_TELEGRAF_TAGS = re.compile(r'"tags"\s*:\s*\{([^{}]*)\}')
_INFLUX_TAG = re.compile(r",([\w-]{1,64})=")
_MOST_TRIED = 8


def find_asset_field(stream: Stream, messages: Sequence[Message]) -> tuple[str, list[str]] | None:
    """The field, and the assets that it names. The decoder has the last word on each candidate."""
    if not issubclass(stream.kind, Sensors):
        return None
    messages = [replace(message, retained=False) for message in messages]
    for key in _candidates(messages)[:_MOST_TRIED]:
        monitor = Monitor(topic=stream.topic, detector=SENSOR_DETECTOR, asset_field=key)
        decoded = stream.kind(monitor).decoder().decode(messages)
        if len(decoded.samples) < 2 or decoded.refused["no_asset"]:
            continue
        # A tag that changes from one reading to the next may name channels, or parts, and not machines.
        is_wide = all(len(samples.channels) > 1 for samples in decoded.samples.values())
        recurs = sum(map(len, decoded.samples.values())) >= 2 * len(decoded.samples)
        if _rank(key) < _ASSET_WORDS.index("sensor") or (is_wide and recurs):
            return key, sorted(decoded.samples)
    return None


def _candidates(messages: Sequence[Message]) -> list[str]:
    keys: list[str] = []
    for message in messages[:5]:
        text = message.payload[:4096].decode(errors="replace").lstrip()
        if text.startswith(("{", "[")):
            keys += [key for key in _JSON_KEY.findall(text) if _rank(key) < len(_ASSET_WORDS) or key == "id"]
            keys += [key for tags in _TELEGRAF_TAGS.findall(text) for key in _JSON_KEY.findall(tags)]
        else:
            keys += _INFLUX_TAG.findall(re.split(r"(?<!\\) ", text)[0])
    return sorted(dict.fromkeys(keys), key=_rank)


def _rank(key: str) -> int:
    word = re.sub(r"[-_]?(id|name|no)$", "", key.lower())
    return _ASSET_WORDS.index(word) if word in _ASSET_WORDS else len(_ASSET_WORDS)
