"""Which times a fit may learn from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.samples import Flag, Samples, Times
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.time_column import parse_time
from offnominal_detectors.contract import Array

Purpose = Literal["fit", "retrain", "baseline"]


@dataclass(frozen=True, slots=True)
class Selection:
    """Spans of time, with both ends included, to learn from and to leave out. No `use` means all."""

    use: Sequence[tuple[int, int]] = ()
    skip: Sequence[tuple[int, int]] = ()
    purpose: Purpose = "fit"
    """It decides which recorded episodes are left out too."""

    @classmethod
    def parse(cls, use: Sequence[str], skip: Sequence[str], monitor: Monitor) -> "Selection":
        return cls([parse_span(text, monitor) for text in use], [parse_span(text, monitor) for text in skip])

    def since(self, time: int) -> "Selection":
        return Selection(self.use, [*self.skip, (-FOREVER, time - 1)])

    def allows(self, times: Times) -> Array:
        return (within(times, self.use) if self.use else True) & ~within(times, self.skip)

    def cut(self, chunks: Iterable[Samples]) -> Iterator[Samples]:
        """The selected rows. Where others were left out, the next is marked as a break."""
        broken = False
        for chunk in chunks:
            if self.use or self.skip:
                allowed = self.allows(chunk.times)
                after_gap = np.concatenate([[broken], ~allowed[:-1]])
                broken = not allowed[-1]
                chunk = replace(chunk, flags=chunk.flags | after_gap * np.uint8(Flag.BREAK)).take(allowed)
            if len(chunk):
                yield chunk


def parse_span(text: str, monitor: Monitor) -> tuple[int, int]:
    start, dots, end = (part.strip() for part in text.partition(".."))
    if not dots:
        raise UserError(f'"{text}" is not a range such as "2026-03-01..2026-03-08 06:00".')
    span = parse_time(start, monitor) if start else -FOREVER, parse_time(end, monitor) if end else FOREVER
    if span[0] > span[1]:
        raise UserError(f'the range "{text}" ends before it starts.')
    return span


def within(times: Times, spans: Sequence[tuple[int, int]] | Times) -> Array:
    starts, ends = np.sort(np.array(spans, np.int64).reshape(-1, 2), axis=0).T
    inside: Array = np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "left")
    return inside
