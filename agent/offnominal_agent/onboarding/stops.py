"""Finds the channel that shows when a machine stands still."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from offnominal_agent.core import channel_names
from offnominal_agent.core.run_lengths import spans
from offnominal_detectors.contract import Array, Floats

_REST = 0.1
"""A channel is at rest below this share of its running level."""
_SHORTEST_STOP = 10
"""Rows. Anything shorter is a dropout, or part of the machine's cycle."""
_RUNNING_WORDS = {"run", "running", "producing", "production", "execute", "active", "auto", "started"}
_STOPPED_WORDS = {"stop", "stopped", "idle", "standby", "down", "halted", "paused", "shutdown"}


@dataclass(frozen=True, slots=True)
class Stops:
    condition: str
    stopped: Array
    """For each row."""

    def __str__(self) -> str:
        count = len(spans(self.stopped))
        return (
            f"The history shows {count} stop{'s' * (count != 1)}, in {self.stopped.mean():.0%} of its rows."
        )


def from_words(channel: str, codes: Floats, words: dict[float, str]) -> Stops | None:
    """A state column that says RUN at some times and STOP at others."""
    running = [code for code, word in words.items() if word.casefold() in _RUNNING_WORDS]
    stopped = [code for code, word in words.items() if word.casefold() in _STOPPED_WORDS]
    if len(running) == 1 and stopped:
        return Stops(f"{channel} == {words[running[0]]}", (codes != running[0]) & ~np.isnan(codes))
    return None


def from_numbers(channels: Sequence[str], values: Floats) -> Stops | None:
    """A run flag is best, then a motor's effort. Among equals, the channel that rests least."""
    found = list(_candidates(channels, values))
    return min(found, key=lambda each: (each[0], each[1].stopped.sum()))[1] if found else None


def _candidates(channels: Sequence[str], values: Floats) -> Iterator[tuple[int, Stops]]:
    rests = {at: rest for at, column in enumerate(values.T) if (rest := _at_rest(column)) is not None}
    # Comparing channels costs their number squared, and the best named are the likeliest.
    for at in sorted(rests, key=lambda at: _rank(channels[at]))[:20]:
        name, column, stopped = channels[at], values[:, at], rests[at]
        running = ~stopped & ~np.isnan(column)
        others = np.delete(np.arange(len(channels)), at)
        if _rank(name) < 2:
            # A dead sensor also reads zero, but changes nothing else.
            confirmed = not len(others) or any(_shifts(values[:, each], stopped, running) for each in others)
        else:
            along = sum(rest[stopped].mean() > 0.8 for each, rest in rests.items() if each != at)
            confirmed = along >= max(len(others) / 3, 1) and _switches_sharply(column, stopped)
        if confirmed:
            yield _rank(name), Stops(_condition(name, column[stopped], column[running]), stopped)


def _rank(name: str) -> int:
    return 0 if channel_names.is_state(name) else 1 if channel_names.is_drive(name) else 2


def _at_rest(column: Floats) -> Array | None:
    """The rows of long spells in which the readings pile up at zero, if there are any."""
    known = column[~np.isnan(column)]
    if len(known) < 3 * _SHORTEST_STOP:
        return None
    low, high = np.percentile(known, [2, 95])
    if high <= 0 or low < -_REST * high:
        return None
    stopped = np.zeros(len(column), bool)
    for start, stop in spans(np.abs(column) < _REST * high):
        stopped[start:stop] = stop - start >= _SHORTEST_STOP
    # A channel that merely wanders low has as many readings just above the band as in it.
    just_above = np.count_nonzero((known >= _REST * high) & (known < 2 * _REST * high))
    return stopped if stopped.sum() > 3 * just_above and stopped.mean() < 0.9 else None


def _shifts(column: Floats, stopped: Array, running: Array) -> bool:
    known = ~np.isnan(column)
    if not (known & stopped).any() or not (known & running).any():
        return False
    low, high = np.percentile(column[known & running], [5, 95])
    return not low <= np.median(column[known & stopped]) <= high


def _switches_sharply(column: Floats, stopped: Array) -> bool:
    """Daylight also rests at zero, but passes through every level on its way there."""
    running = column[~stopped & ~np.isnan(column)]
    return bool(np.percentile(running, 10) > np.median(running) / 2)


def _condition(name: str, stopped: Floats, running: Floats) -> str:
    if not stopped.any() and np.isin(running, (0, 1)).all():
        return f"{name} == 1"
    # Near to rest, so that a fault that lightens the load is not taken for a stop.
    rest, lowest = np.percentile(stopped, 95), np.percentile(running, 10)
    return f"{name} > {float(f'{rest + max(lowest - rest, 0) / 3:.2g}'):g}"
