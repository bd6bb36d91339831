"""Notices the forms that each topic's messages take, and then reads them a run at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import MISSING, Times
from offnominal_agent.formats.common.batch import Batch
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.fields import ChannelMap, Fields
from offnominal_agent.formats.common.plan import MAX_REMEMBERED, Form, Label, Plan, Routes, weight
from offnominal_agent.formats.common.reader import MANY, Owners, Reader
from offnominal_agent.formats.common.timestamps import stamps

MAX_BYTES = 2**16
_FORMS_A_TOPIC = 4
_SECOND_LOOK = 101
"""Of a topic's later misfits, one in so many is looked at. That follows a change, and costs little."""
_MISFIT = (ValueError, msgspec.DecodeError, RecursionError, Refusal)


class _Way(NamedTuple):
    form: Form
    plan: Plan
    mapping: ChannelMap


class _Known(dict[Label, _Way | None]):
    """One of a topic's forms, with the way for each label that has been met."""

    def __init__(self, form: Form) -> None:
        self.form, self.parse, self.label = form, form.parse, form.label


class ShapeCache:
    def __init__(self, fields: Fields, routes: Routes, owners: Owners) -> None:
        self._fields, self._routes, self._owners = fields, routes, owners
        self._forms: dict[str, list[_Known]] = {}
        self._misfits: dict[str, int] = {}
        self._learned = 0
        self._version = fields.version

    def notice(self, message: Message, form_of: Callable[[], Form | None]) -> None:
        """Told of each message that was read the general way, and held one row."""
        self._forget_if_outdated()
        misfits = self._misfits[message.topic] = self._misfits.get(message.topic, 0) + 1
        is_due = misfits <= _FORMS_A_TOPIC or misfits % _SECOND_LOOK == 0
        if is_due and len(message.payload) <= MAX_BYTES and (form := form_of()):
            forms = self._forms.setdefault(message.topic, [])
            if all(known.parse != form.parse for known in forms):
                forms[:] = [_Known(form), *forms][:_FORMS_A_TOPIC]

    def read(self, messages: Sequence[Message], start: int, batch: Batch) -> tuple[int, int]:
        """Reads the run at `start`. Returns its end, and up to where messages must be read singly."""
        if not self._misfits:
            return start, start + 1
        self._forget_if_outdated()
        ways, records = self._match(messages, start)
        end = start + len(records)
        if not records:
            return start, end + 1
        run = messages[start:end]
        is_uniform = ways.count(ways[0]) == len(ways)
        if is_uniform:
            written = list(map(ways[0].form.time, records))
        else:
            written = [way.form.time(record) for way, record in zip(ways, records, strict=True)]
        try:
            times = stamps(written, self._fields.calendar, [message.received for message in run])
        except Refusal:
            return start, end + 1
        if is_uniform:
            self._add(run, ways, times, records, batch)
            return end, end + 1
        rows_of: defaultdict[str, list[int]] = defaultdict(list)
        for row, way in enumerate(ways):
            rows_of[way.plan.asset].append(row)
        for rows in rows_of.values():
            own_run, own_ways = [run[row] for row in rows], [ways[row] for row in rows]
            self._add(own_run, own_ways, times[rows], [records[row] for row in rows], batch)
        return end, end + 1

    def _forget_if_outdated(self) -> None:
        version = self._fields.version
        if version != self._version or self._learned + len(self._misfits) > MAX_REMEMBERED:
            self._forms, self._misfits, self._learned, self._version = {}, {}, 0, version

    def _match(self, messages: Sequence[Message], start: int) -> tuple[list[_Way], list[Any]]:
        """The way and the record of each message, up to the first that has no plan."""
        ways: list[_Way] = []
        records = []
        for at in range(start, len(messages)):
            message, way = messages[at], None
            if message.retained or message.oversized or len(message.payload) > MAX_BYTES:
                break
            for known in self._forms.get(message.topic, ()):
                try:
                    record = known.parse(message.payload)
                except _MISFIT:
                    continue
                label = known.label(record)
                way = known.get(label) or self._learn(message.topic, known, label)
                break
            if way is None:
                break
            ways.append(way)
            records.append(record)
        return ways, records

    def _learn(self, topic: str, known: _Known, label: Label) -> _Way | None:
        if label in known:
            return None
        route = self._routes[topic]
        reader = Reader(self._fields, self._owners, route.asset, 0)
        plan = known.form.plan(label, route.prefix, reader)
        if reader.claims or self._fields.version != self._version:
            return None
        self._learned += weight(label, plan)
        known[label] = None
        with suppress(Refusal):
            known[label] = _Way(known.form, plan, self._fields.channel_map(plan.names)) if plan else None
        return known[label]

    def _add(
        self, run: Sequence[Message], ways: Sequence[_Way], times: Times, records: Sequence[Any], batch: Batch
    ) -> None:
        """The rows of one asset."""
        form, plan, mapping = ways[0]
        if (len(ways) >= MANY or batch.is_empty) and ways.count(ways[0]) == len(ways):
            values = self._fields.matrix(plan.names, list(chain.from_iterable(map(form.cells, records))))
            if plan.bad:
                values[:, plan.bad] = MISSING
            try:
                batch.add_run(plan.asset, mapping, times, np.array([each.received for each in run]), values)
            except Refusal as refusal:
                batch.refuse(run[0], refusal, len(run))
            return
        for message, (form, plan, mapping), time, record in zip(
            run, ways, times.tolist(), records, strict=True
        ):
            numbers = list(map(self._fields.number, plan.names, form.cells(record)))
            for at in plan.bad:
                numbers[at] = MISSING
            try:
                batch.add_row(plan.asset, mapping, time, message, numbers)
            except Refusal as refusal:
                batch.refuse(message, refusal)
