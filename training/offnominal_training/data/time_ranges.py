"""Which times a fit may learn from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.samples import DAY, Flag, Samples, Times
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.time_column import parse_time
from offnominal_detectors.contract import Array
from offnominal_training.data.event_logs import EventLogs
from offnominal_training.data.events import REPAIR, Event

Purpose = Literal["fit", "retrain", "baseline"]
SKIPPED_LEAD_UP = 7 * DAY
"""A machine is seldom normal just before it fails, and a model that learned the signs would not warn."""
AROUND_FAILURES = (
    f"Each failure takes with it the {SKIPPED_LEAD_UP // DAY} days before and the {REPAIR // DAY} days after."
    ' For another span, give it as a row of kind "ignore".'
)


@dataclass(frozen=True, slots=True)
class Selection:
    """Spans of time, with both ends included, to learn from and to leave out. No `use` means all."""

    use: Sequence[tuple[int, int]] = ()
    skip: Sequence[tuple[int, int]] = ()
    purpose: Purpose = "fit"
    """It decides which recorded episodes are left out too."""
    notes: Sequence[str] = ()
    """For the fit's report."""

    @classmethod
    def parse(
        cls,
        use: Sequence[str],
        skip: Sequence[str],
        monitor: Monitor,
        logs: EventLogs | None = None,
        asset: str = "",
    ) -> "Selection":
        """Each of `skip` is a range, or a file of events."""
        notes: list[str] = []
        skipped: list[tuple[int, int]] = []
        for text in skip:
            if names_file(text):
                skipped += _logged(text, (logs or EventLogs(monitor)).of(Path(text), asset, notes), notes)
            else:
                skipped.append(parse_span(text, monitor))
        return cls([parse_span(text, monitor) for text in use], skipped, notes=notes)

    def without(self, spans: Iterable[tuple[int, int]]) -> "Selection":
        return replace(self, skip=[*self.skip, *spans])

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


def names_file(text: str) -> bool:
    """A path may hold two dots, as a range does, but no range ends in a suffix."""
    return bool(re.search(r"(?<!\.)\.[a-zA-Z]{2,}$", text)) or Path(text).exists()


def _logged(text: str, events: list[Event], notes: list[str]) -> list[tuple[int, int]]:
    others = [(each.start, each.end) for each in events if each.role != "failure"]
    failures = [around_failure(each.start, each.end) for each in events if each.role == "failure"]
    rows = f"{len(events):,} row{'s' * (len(events) != 1)}"
    notes.append(
        f"Left out any times that are listed in {text} ({rows})." + f" {AROUND_FAILURES}" * bool(failures)
    )
    return others + failures


def around_failure(start: int, end: int) -> tuple[int, int]:
    return start - SKIPPED_LEAD_UP, end + REPAIR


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
