"""The one rule by which verdicts become episodes: for sensors and cameras, live and in files.

An episode opens once `delay` steps in a row are flagged, and starts at the first of them. It becomes an alarm
once as many in a row are anomalies, and closes after `clear_after` normal steps in a row.

The tracker knows only verdicts. It carries three counts from one batch to the next, and says which stretches
of a batch belong to an episode. Its caller keeps the open episode, and fills in what people are shown.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from offnominal_agent.core.limits import Codes, Verdict
from offnominal_agent.core.run_lengths import run_length
from offnominal_detectors.contract import Array

_NORMAL, _REVIEW, _ANOMALY = int(Verdict.NORMAL), int(Verdict.REVIEW), int(Verdict.ANOMALY)


class EpisodeRule(NamedTuple):
    delay: int
    clear_after: int
    each_alone: bool = False
    """Each flagged step is an episode of its own, as an inspected part is."""
    skips_unknown: bool = False
    """A step with no score neither counts towards a run nor ends it."""

    def run_lengths(self, hits: Array, verdicts: Codes, before: int = 0) -> Array:
        """How many hits in a row have come, down each column."""
        if not self.skips_unknown:
            return run_length(hits, before)
        total = before + np.cumsum(hits, axis=0)
        lengths: Array = total - np.maximum.accumulate(total * (~hits & (verdicts > 0)), axis=0)
        return lengths

    def sustained(self, verdicts: Codes, level: Verdict) -> Array:
        """The steps at which the verdict has been this bad for long enough to count."""
        hits = verdicts >= level
        lasted: Array = hits & (self.run_lengths(hits, verdicts) >= self.delay)
        return lasted


class Stretch(NamedTuple):
    """The steps of a batch that belong to one episode."""

    start: int
    """Below zero, by so many steps, where the run that opens it began in an earlier batch."""
    stop: int
    raised: int | None
    """The step at which it opens, unless it was open already."""
    alarmed: int | None
    """The first step at which it is an alarm."""
    closes: bool


class Tracker(Struct):
    flagged: int = 0
    alarming: int = 0
    quiet: int = 0

    def advance(self, rule: EpisodeRule, verdicts: Codes, *, is_open: bool) -> list[Stretch]:
        """`is_open` says whether the first step carries on an episode."""
        if not is_open and not self.flagged and verdicts.max(initial=0) < _REVIEW:
            return []
        is_flagged = verdicts >= _REVIEW
        flagged = rule.run_lengths(is_flagged, verdicts, self.flagged)
        alarming = rule.run_lengths(verdicts == _ANOMALY, verdicts, self.alarming)
        quiet = rule.run_lengths(verdicts == _NORMAL, verdicts, self.quiet)
        self.flagged, self.alarming, self.quiet = int(flagged[-1]), int(alarming[-1]), int(quiet[-1])
        flags = np.flatnonzero(is_flagged)
        opens, alarms = flags[flagged[flags] >= rule.delay], flags[alarming[flags] >= rule.delay]
        closes = np.flatnonzero(quiet >= rule.clear_after)

        stretches, position, end = [], 0, len(verdicts)
        while (opened := position if is_open else _next(opens, position, end)) < end:
            start = opened
            if not (is_open or rule.each_alone):
                rank = int(flags.searchsorted(opened)) - rule.delay + 1
                start = int(flags[rank]) if rank >= 0 else rank
            alarmed, closed = _next(alarms, opened, end), _next(closes, opened, end)
            stop = opened + 1 if rule.each_alone else min(closed + 1, end)
            stretches.append(
                Stretch(
                    start,
                    stop,
                    None if is_open else opened,
                    alarmed if alarmed < stop else None,
                    closed < stop,
                )
            )
            position, is_open = stop, False
        return stretches


def _next(steps: Array, position: int, end: int) -> int:
    index = steps.searchsorted(position)
    return int(steps[index]) if index < len(steps) else end
