"""Notices when messages keep one shape, and then reads them a run at a time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from offnominal_agent.core.decode.batch import Batch
from offnominal_agent.core.decode.fields import Fields
from offnominal_agent.core.decode.refusal import Refusal
from offnominal_agent.core.decode.routes import Routes
from offnominal_agent.core.decode.syntax import parse
from offnominal_agent.core.decode.template import MAX_TEMPLATE_BYTES, Template, template_for
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import Times


class Runs:
    def __init__(self, fields: Fields, routes: Routes) -> None:
        self._fields = fields
        self._routes = routes
        self._template: Template | None = None
        self._last_keys: tuple[str, ...] = ()
        self._repeats = 0

    def notice(self, keys: tuple[str, ...], payload: bytes) -> None:
        """Told of each JSON object that the general mapping has read."""
        self._repeats = self._repeats + 1 if keys == self._last_keys else 0
        self._last_keys = keys
        # Trying at 1, 2, 4, 8... repeats follows a change of inner keys, and is cheap where none helps.
        is_due = self._repeats.bit_count() == 1
        monitor = self._fields.monitor
        is_plain = monitor.asset_field is None and monitor.kind != "waveform"
        if is_due and is_plain and len(payload) <= MAX_TEMPLATE_BYTES:
            self._template = template_for(parse(payload), monitor.time_field) or self._template

    def read(self, messages: Sequence[Message], start: int, batch: Batch) -> tuple[int, int]:
        """Reads the run at `start`. Returns its end, and up to where messages must be read singly."""
        template = self._template
        if template is None:
            return start, start + 1
        records = template.match(messages, start)
        end = start + len(records)
        if not records:
            return start, end + 1
        run = messages[start:end]
        received = [message.received for message in run]
        try:
            times = template.times(records, received, self._fields)
            if self._routes.topics.topic_per_tag:
                self._add_by_tag(template, run, times, template.cells(records), batch)
            else:
                self._add_by_asset(template, run, times, np.array(received), template.cells(records), batch)
        except Refusal:
            return start, end + 1
        return end, end + 1

    def _add_by_asset(
        self,
        template: Template,
        run: Sequence[Message],
        times: Times,
        received: Times,
        cells: list[Any],
        batch: Batch,
    ) -> None:
        layout = self._fields.layout(template.keys)
        values = self._fields.matrix(template.keys, cells)
        if not self._routes.topics.per_asset:
            batch.add_run("", layout, times, received, values)
            return
        rows_of: defaultdict[str, list[int]] = defaultdict(list)
        for row, message in enumerate(run):
            rows_of[self._routes[message.topic].asset].append(row)
        for asset, rows in rows_of.items():
            chosen = np.array(rows)
            try:
                batch.add_run(asset, layout, times[chosen], received[chosen], values[chosen])
            except Refusal as refusal:
                batch.refuse(run[rows[0]], refusal, len(rows))

    def _add_by_tag(
        self, template: Template, run: Sequence[Message], times: Times, cells: list[Any], batch: Batch
    ) -> None:
        routes = {topic: self._routes[topic] for topic in {message.topic for message in run}}
        names = {topic: template.names(route.prefix) for topic, route in routes.items()}
        width = len(template.keys)
        for at, (message, time) in enumerate(zip(run, times.tolist(), strict=True)):
            own_names = names[message.topic]
            try:
                values = list(map(self._fields.number, own_names, cells[at * width : (at + 1) * width]))
                batch.add_row(
                    routes[message.topic].asset, self._fields.layout(own_names), time, message, values
                )
            except Refusal as refusal:
                batch.refuse(message, refusal)
