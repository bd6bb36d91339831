"""What has been heard from one source, a topic or a Sparkplug node or device, and which assets it names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from offnominal_agent import kinds
from offnominal_agent.config import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples
from offnominal_agent.formats.decoder import Decoder
from offnominal_agent.kinds.kind import Kind
from offnominal_agent.kinds.sensors import Sensors
from offnominal_agent.kinds.series import Series

_ASSET_WORDS = ("asset", "machine", "equipment", "device", "station", "node", "line", "sensor", "host")
_JSON_KEY = re.compile(r'"([\w-]{1,64})"\s*:')
_TELEGRAF_TAGS = re.compile(r'"tags"\s*:\s*\{([^{}]*)\}')
_INFLUX_TAG = re.compile(r",([\w-]{1,64})=")
_MOST_TRIED = 8
_MOST_NOTES = 10


@dataclass(slots=True)
class Field:
    readings: int = 0
    missing: int = 0
    latest: float | None = None

    @property
    def is_numeric(self) -> bool:
        return self.readings > self.missing


class Stream:
    """Keeps counts and latest values, and no payloads."""

    def __init__(self, topic: str, reading: Monitor) -> None:
        """`reading` has the settings to read its messages by."""
        self.topic = topic
        self.kind: type[Kind] = Series
        self.messages = 0
        self.retained = 0
        self.fields: dict[str, Field] = {}
        self.skew: float | None = None
        """Seconds by which the source's clock is ahead of this box's."""
        self.refused: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.notes: dict[str, str] = {}
        """By field, what could not be read or was guessed."""
        self.is_switch = False
        """It sends a bare word such as ON, which a monitor reads on a lone topic only if told to."""
        self._monitor = replace(reading, topic=topic, asset_field=None)
        self._decoder: Decoder | None = None

    @property
    def has_readings(self) -> bool:
        return issubclass(self.kind, Sensors)

    @property
    def channels(self) -> list[str]:
        return [name for name, field in self.fields.items() if field.is_numeric]

    @property
    def units(self) -> Mapping[str, str]:
        return self._decoder.units if self._decoder else {}

    def by_asset(self, field: str) -> Monitor:
        return replace(self._monitor, asset_field=field)

    def hear(self, messages: Sequence[Message]) -> None:
        self.messages += len(messages)
        self.retained += sum(message.retained for message in messages)
        if not self.channels and self.kind is Series:
            self._settle_kind(messages)
        if not issubclass(self.kind, Sensors):
            return
        self._decoder = self._decoder or self.kind(self._monitor).decoder()
        # The agent would refuse a stored copy, but it shows the fields as well as a fresh one does.
        for decoded in self._decoder.pieces([replace(message, retained=False) for message in messages]):
            self.refused += decoded.refused
            self.examples |= decoded.examples
            for samples in decoded.samples.values():
                self._count(samples, fresh=not messages[-1].retained)
            if len(self.notes) < _MOST_NOTES:
                said = self.notes | decoded.remarks(set(self.channels) if decoded.unread else ())
                self.notes = {field: note for field, note in said.items() if note}

    def _settle_kind(self, messages: Sequence[Message]) -> None:
        payload = max((message.payload for message in messages[:20]), key=len)
        if found := [kind for kind in kinds.table().values() if kind.recognises(payload)]:
            self.kind, self.fields, self._decoder = found[0], {}, None
        elif payload.strip().lower() in (b"on", b"off", b"true", b"false"):
            self.is_switch = True
            self._monitor, self._decoder = replace(self._monitor, format="value"), None

    def _count(self, samples: Samples, *, fresh: bool) -> None:
        for name, column in zip(samples.channels, samples.values.T, strict=True):
            spoken = column[column != ABSENT]
            field = self.fields.setdefault(name, Field())
            field.readings += len(spoken)
            field.missing += int(np.isnan(spoken).sum())
            if len(spoken):
                field.latest = None if np.isnan(spoken[-1]) else float(spoken[-1])
        timed = samples.without(int(Flag.UNTIMED | Flag.HISTORICAL))
        if fresh and len(timed):
            # A batch holds older samples too, and only its newest shows the clock.
            self.skew = float((timed.times - timed.received).max() / SECOND)


def find_asset_field(stream: Stream, messages: Sequence[Message]) -> tuple[str, list[str]] | None:
    """The field, and the assets that it names. The decoder has the last word on each candidate."""
    if not issubclass(stream.kind, Sensors):
        return None
    messages = [replace(message, retained=False) for message in messages]
    for key in _candidates(messages)[:_MOST_TRIED]:
        decoded = next(stream.kind(stream.by_asset(key)).decoder().pieces(messages))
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
