"""A document's shape compiled into a msgspec struct, so that a document of that shape costs one call.

`traced` learns where its values go by watching what the general mapping makes of an example.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import count
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, cast, get_args

import msgspec
from msgspec import Meta

from offnominal_agent.core.samples import SECOND, Times
from offnominal_agent.core.timestamps import iso
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import dotted
from offnominal_agent.formats.common.plan import Label, Plan
from offnominal_agent.formats.common.quality_fields import FIRST_BAD_STATUS
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.common.timestamps import LATEST, UNSET, Calendar, stamp, stamps
from offnominal_agent.formats.json import clock
from offnominal_agent.formats.json.clock import EARLIEST
from offnominal_agent.formats.json.shape import MAX_LEAVES, Branch, Role, Shape, TimeRole, shape_of

EXAMPLE_TIME = 2 * EARLIEST
_ANY_CALENDAR = Calendar()
_TIME_ROLES = get_args(TimeRole)
_UNUSED: dict[Role, Any] = {"skipped": None, "no time": None}
_UNUSED |= {"moment": EXAMPLE_TIME - 1, "date": "2001-02-03", "time of day": "04:05"}
"""Each with an example."""


def _text(pattern: str) -> Any:
    return Annotated[str, Meta(pattern=pattern)]


def _text_without(pattern: str) -> Any:
    return _text(rf"(?s)\A(?!.*?(?:{pattern}))")


_SMALL = Annotated[float, Meta(lt=EARLIEST)] | _text_without(clock.MAY_BE_TIME) | bool | None
_SURE_TIME = Annotated[float, Meta(ge=EARLIEST, lt=LATEST)] | _text(clock.MOMENT_TEXT)
_TYPES: dict[Role, Any] = {
    "reading": float | bool | str | None,
    "small reading": _SMALL,
    "undated reading": _text_without(clock.MAY_BE_MOMENT) | float | bool | None,
    "number": float,
    "state": Annotated[float, Meta(lt=FIRST_BAD_STATUS)] | _text_without("(?i:bad|uncertain)") | bool | None,
    "fraction": Annotated[float, Meta(ge=0, le=1)],
    # Python makes a float in half the time that it takes to make a large int.
    "time": Annotated[float, Meta(lt=LATEST)] | str | None,
    "sure time": _SURE_TIME,
    "inner time": _SURE_TIME,
    "written time": _text(clock.WRITTEN_MOMENT),
    "long time": Annotated[int, Meta(ge=LATEST)] | Annotated[float, Meta(ge=LATEST)],
    "skipped": Any,
    "moment": Annotated[float, Meta(ge=EARLIEST)] | _text(clock.MOMENT_TEXT),
    "date": _text(clock.DATE_TEXT),
    "time of day": _text(clock.TIME_OF_DAY_TEXT),
    "no time": _SMALL,
}


class TypedRecord(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A document, or a part of one, that has been read by a template."""


class Template:
    """Leaves are named by their paths of attributes."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._labels: list[str] = []
        self._cells: list[str] = []
        self._every_time: list[str] = []
        self._clocks: dict[str | None, None] = {}
        """The nearest time around each reading. They must agree, or the document is not one row."""
        self._may_be_a_counter = False
        self.kind = self._compile(shape, "", None)
        if (
            not isinstance(shape, Branch)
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
        times, count = self._all_times(record), len(self._times)
        own, spare = times[:count], times[count:-1]
        # A time of zero would give way to the one around it.
        if not own or own.count(own[0]) < count or (time := stamp(own[0], _ANY_CALENDAR, 0)) == UNSET:
            raise ValueError("its readings are not of one time")
        for written in spare:
            around = stamp(written, _ANY_CALENDAR, 0)
            if self._may_be_a_counter and not clock.may_belong(time, around, slack=1):
                raise ValueError("its time may be a counter")
        return record

    def label_columns(self, records: list[TypedRecord]) -> list[list[Any]]:
        return [_column(path)(records) for path in self._labels]

    def times(self, records: list[TypedRecord], reader: Reader) -> Times:
        """Raises ValueError where `parse` would."""
        written = _column(self._times[0])(records) if self.is_timed else [None] * len(records)
        if any(_column(path)(records) != written for path in self._times[1:]):
            raise ValueError("their readings are not of one time each")
        times = stamps(written, reader.fields.calendar, reader.received)
        if len(self._every_time) > self.is_timed and (times == UNSET).any():
            raise ValueError("some readings have no time of their own")
        for path in self._spare_times:
            around = stamps(_column(path)(records), reader.fields.calendar, reader.received)
            if self._may_be_a_counter and not clock.may_belong(times, around).all():
                raise ValueError("their times may be counters")
        return times

    def cells(self, records: list[TypedRecord]) -> list[Any]:
        """The readings as they were sent, row after row."""
        cells: list[Any] = [None] * (len(records) * self.width)
        for at, path in enumerate(self._cells):
            cells[at :: self.width] = _column(path)(records)
        return cells

    def example(self, label: Label) -> Any:
        """A document with this label, whose readings are 1, 2, 3 and so on, at EXAMPLE_TIME."""
        return self._filled(self._shape, "", iter(label[1:] if self._labels else ()), count(1.0))

    def _filled(self, shape: Shape, path: str, labels: Iterator[Any], readings: Iterator[float]) -> Any:
        if isinstance(shape, Branch):
            members = {
                key: self._filled(member, dotted(path, f"f{at}"), labels, readings)
                for at, (key, member) in enumerate(shape.members)
            }
            return list(members.values()) if shape.is_list else members
        if shape in _TIME_ROLES:
            time = EXAMPLE_TIME if path in self._clocks else EXAMPLE_TIME - 1
            return iso(time * SECOND) if shape == "written time" else time
        if shape in _UNUSED:
            return _UNUSED[shape]
        return next(labels if isinstance(shape, type) else readings)

    def _compile(self, shape: Shape, path: str, nearest: str | None) -> Any:
        if isinstance(shape, type):
            self._labels.append(path)
            return shape
        if not isinstance(shape, Branch):
            if shape in _TIME_ROLES:
                self._every_time.append(path)
                self._may_be_a_counter |= shape == "inner time"
            elif shape not in _UNUSED:
                self._cells.append(path)
                self._clocks[nearest] = None
            return _TYPES[shape]
        members = [(f"f{at}", key, member) for at, (key, member) in enumerate(shape.members)]
        nearest = next((dotted(path, name) for name, _, member in members if member in _TIME_ROLES), nearest)
        fields = [
            (name, self._compile(member, dotted(path, name), nearest), msgspec.field(name=key))
            for name, key, member in members
        ]
        return msgspec.defstruct("Part", fields, bases=(TypedRecord,), array_like=shape.is_list)


@lru_cache(maxsize=MAX_LEAVES)
def _column(path: str) -> Callable[[list[TypedRecord]], list[Any]]:
    """Compiled, as that takes under half of attrgetter's time. A path is like f0.f2, and holds no key."""
    return cast(
        Callable[[list[TypedRecord]], list[Any]], eval(f"lambda records: [each.{path} for each in records]")
    )


class Typed(NamedTuple):
    template: Template
    records: list[TypedRecord]


def typed(objects: list[Any], fields: Fields) -> Typed | None:
    """None unless all are objects of one shape."""
    first, last = objects[0], objects[-1]
    if type(first) is not dict or type(last) is not dict or first.keys() != last.keys():
        return None
    template = template_for(first, fields)
    with suppress(msgspec.ValidationError):
        return Typed(template, msgspec.convert(objects, template.many)) if template else None
    return None


def template_for(document: Any, fields: Fields) -> Template | None:
    try:
        return _compiled(shape_of(document, fields))
    except (ValueError, TypeError):
        # Also raised by msgspec, for a key that it cannot compile.
        return None


_compiled = lru_cache(maxsize=256)(Template)


def traced(
    template: Template, label: Label, reader: Reader, read: Callable[[Reader, Any], None]
) -> Plan | None:
    """None unless the example comes out as one row, at its time, with each reading in its place."""
    trial = reader.trial()
    try:
        read(trial, template.example(label))
    except Refusal:
        return None
    if len(trial.contents) != 1:
        return None
    [(asset, content)] = trial.contents.items()
    row = content.lone_row()
    time = EXAMPLE_TIME * SECOND if template.is_timed else UNSET
    if row is None or row.time != time or len(row.values) != template.width:
        return None
    if any(map(reader.fields.process_data.may_be_in, row.values)):
        return None
    astray = {at: value for at, value in enumerate(row.values.values()) if value != at + 1}
    return Plan(asset, tuple(row.values), tuple(astray)) if all(map(math.isnan, astray.values())) else None
