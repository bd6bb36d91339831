"""Influx line protocol."""

from functools import cached_property

from offnominal_agent.core.message import Message
from offnominal_agent.formats.common.batch import Batch
from offnominal_agent.formats.common.errors import check_items
from offnominal_agent.formats.common.plan import Form
from offnominal_agent.formats.format import Format
from offnominal_agent.formats.influx.lines import is_line_protocol
from offnominal_agent.formats.influx.readings import one_line, read_lines
from offnominal_agent.formats.value import text_of


class Influx(Format):
    reasons = ("bad_influx",)

    @cached_property
    def _one_line(self) -> Form:
        return one_line(self.decoding.fields)

    def recognises(self, message: Message, payload: bytes) -> bool:
        return self.is_chosen or (b"=" in payload and is_line_protocol(text_of(payload)))

    def read(self, message: Message, payload: bytes, batch: Batch) -> None:
        check_items(payload, b"\n")
        reader = self.decoding.reader(message)
        read_lines(text_of(payload), self.decoding.routes[message.topic].prefix, reader)
        if self.decoding.accept(reader, message, batch):
            self.decoding.shapes.notice(message, lambda: self._one_line)
