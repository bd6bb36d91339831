"""An outline compiled into a msgspec struct, so that a document of that shape costs one call."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC
from functools import lru_cache
from itertools import count
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, cast

import msgspec
from msgspec import Meta

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.decode.documents.keys import EARLIEST, TIME_TEXT
from offnominal_agent.core.decode.documents.outline import MAX_LEAVES, Branch, Outline, Role, outline_of
from offnominal_agent.core.decode.plan import Label
from offnominal_agent.core.decode.reader import Reader
from offnominal_agent.core.decode.stamps import LATEST, UNSET, stamp, stamps
from offnominal_agent.core.decode.syntax import dotted
from offnominal_agent.core.samples import Times

EXAMPLE_TIME = 2 * EARLIEST
_TIME_ROLES = ("time", "sure time", "long time")
_TYPES: dict[Role, Any] = {
    "reading": float | bool | str | None,
    "small reading": Annotated[float, Meta(lt=EARLIEST)] | None,
    # Python makes a float in half the time that it takes to make a large int.
    "time": Annotated[float, Meta(lt=LATEST)] | str | None,
    "sure time": Annotated[float, Meta(ge=EARLIEST, lt=LATEST)] | Annotated[str, Meta(pattern=TIME_TEXT)],
    "long time": Annotated[int, Meta(ge=LATEST)] | Annotated[float, Meta(ge=LATEST)],
    "skipped": Any,
}


class Record(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A document, or a part of one, that has been read by a template."""


class Template:
    """Leaves are named by their paths of attributes."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._labels: list[str] = []
        self._cells: list[str] = []
        self._every_time: list[str] = []
        self._clocks: dict[str | None, None] = {}
        """The nearest time around each reading. They must agree, or the document is not one row."""
        self.kind = self._compile(outline, "", None)
        if (
            not isinstance(outline, Branch)
            or not self._cells
            or (None in self._clocks and self._clocks.keys() - {None})
        ):
            raise ValueError("it is not one row of readings")
        self._times = [path for path in self._clocks if path]
        self._spare_times = [path for path in self._every_time if path not in self._clocks]
        self.is_timed, self.width = bool(self._times), len(self._cells)
        self.many: Any = list[self.kind]  # type: ignore[name-defined]
        self._decode = msgspec.json.Decoder(self.kind).decode
        # The class tells one template's labels from another's.
        self.label = attrgetter("__class__", *self._labels)
        self.time = attrgetter(self._times[0]) if self.is_timed else lambda record: None
        readings = attrgetter(*self._cells)
        self.row = readings if self.width > 1 else lambda record: (readings(record),)
        self.parse: Callable[[bytes], Any] = self._decode
        if len(self._every_time) > self.is_timed:
            self._all_times = attrgetter(*self._times, *self._spare_times, "__class__")
            self.parse = self._parse_checking_times

    def _parse_checking_times(self, payload: bytes) -> Any:
        record = self._decode(payload)
        *times, _ = self._all_times(record)
        own, spare = times[: len(self._times)], times[len(self._times) :]
        # A time of zero would give way to the one around it.
        if not own or own.count(own[0]) < len(own) or stamp(own[0], UTC, 0) == UNSET:
            raise ValueError("its readings are not of one time")
        for written in spare:
            stamp(written, UTC, 0)
        return record

    def label_columns(self, records: list[Record]) -> list[list[Any]]:
        return [_column(path)(records) for path in self._labels]

    def times(self, records: list[Record], reader: Reader) -> Times:
        """Raises ValueError where `parse` would."""
        written = _column(self._times[0])(records) if self.is_timed else [None] * len(records)
        if any(_column(path)(records) != written for path in self._times[1:]):
            raise ValueError("their readings are not of one time each")
        times = stamps(written, reader.fields.zone, reader.received)
        if len(self._every_time) > self.is_timed and (times == UNSET).any():
            raise ValueError("some readings have no time of their own")
        for path in self._spare_times:
            stamps(_column(path)(records), reader.fields.zone, reader.received)
        return times

    def cells(self, records: list[Record]) -> list[Any]:
        """The readings as they were sent, row after row."""
        cells: list[Any] = [None] * (len(records) * self.width)
        for at, path in enumerate(self._cells):
            cells[at :: self.width] = _column(path)(records)
        return cells

    def example(self, label: Label) -> Any:
        """A document with this label, whose readings are 1, 2, 3 and so on, at EXAMPLE_TIME."""
        return self._filled(self._outline, "", iter(label[1:] if self._labels else ()), count(1.0))

    def _filled(self, outline: Outline, path: str, labels: Iterator[Any], readings: Iterator[float]) -> Any:
        if isinstance(outline, Branch):
            members = {
                key: self._filled(member, dotted(path, f"f{at}"), labels, readings)
                for at, (key, member) in enumerate(outline.members)
            }
            return list(members.values()) if outline.is_list else members
        if outline in _TIME_ROLES:
            return EXAMPLE_TIME if path in self._clocks else EXAMPLE_TIME - 1
        if outline == "skipped":
            return None
        return next(labels if isinstance(outline, type) else readings)

    def _compile(self, outline: Outline, path: str, clock: str | None) -> Any:
        if isinstance(outline, type):
            self._labels.append(path)
            return outline
        if not isinstance(outline, Branch):
            if outline in _TIME_ROLES:
                self._every_time.append(path)
            elif outline != "skipped":
                self._cells.append(path)
                self._clocks[clock] = None
            return _TYPES[outline]
        members = [(f"f{at}", key, member) for at, (key, member) in enumerate(outline.members)]
        clock = next((dotted(path, name) for name, _, member in members if member in _TIME_ROLES), clock)
        fields = [
            (name, self._compile(member, dotted(path, name), clock), msgspec.field(name=key))
            for name, key, member in members
        ]
        return msgspec.defstruct("Part", fields, bases=(Record,), array_like=outline.is_list)


@lru_cache(maxsize=MAX_LEAVES)
def _column(path: str) -> Callable[[list[Record]], list[Any]]:
    """Compiled, as that takes under half of attrgetter's time. A path is like f0.f2, and holds no key."""
    return cast(
        Callable[[list[Record]], list[Any]], eval(f"lambda records: [each.{path} for each in records]")
    )


class Typed(NamedTuple):
    template: Template
    records: list[Record]


def typed(objects: list[Any], monitor: Monitor) -> Typed | None:
    """None unless all are objects of one shape."""
    first, last = objects[0], objects[-1]
    if type(first) is not dict or type(last) is not dict or first.keys() != last.keys():
        return None
    template = template_for(first, monitor)
    with suppress(msgspec.ValidationError):
        return Typed(template, msgspec.convert(objects, template.many)) if template else None
    return None


def template_for(document: Any, monitor: Monitor) -> Template | None:
    try:
        return _compiled(outline_of(document, monitor))
    except (ValueError, TypeError):
        # Also raised by msgspec, for a key that it cannot compile.
        return None


_compiled = lru_cache(maxsize=256)(Template)
