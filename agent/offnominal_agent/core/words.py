"""What a word means where words are read: in a mode, a condition's channel or a column of labels."""

import math
from typing import Self

import numpy as np
from msgspec import structs

from offnominal_agent.config import Monitor
from offnominal_agent.core.channel_names import marks_faults
from offnominal_agent.core.field_names import is_named, key_of
from offnominal_agent.core.readings import reading
from offnominal_agent.core.samples import word_code
from offnominal_detectors.contract import Array, Floats

NORMAL_WORDS = (
    *("good", "ok", "okay", "normal", "no", "n", "false", "none", "healthy", "nominal"),
    *("pass", "passed", "accept", "accepted", "no fault", "no failure", "no_fault", "no_failure"),
    *("gut", "io", "i.o.", "i.o"),
)
"""In a column of labels, or as the name of a folder of images."""
_DENIALS = ("no", "n", "false", "none", "nofault", "nofailure")
_AFFIRMATIONS = ("yes", "y")


class WithLabelColumn(Monitor, frozen=True, kw_only=True):
    """Settings under which a file's label column is read, though the monitor ignores it."""

    column: str | None = None
    """It must be there, and may hold words, as a mode may. Without it, any that is named like one is read."""

    @classmethod
    def of(cls, monitor: Monitor, column: str | None) -> Self:
        return structs.replace(cls(**structs.asdict(monitor)), column=column)

    @property
    def context(self) -> tuple[str, ...]:
        return (*super().context, *filter(None, [self.column]))

    def channel_for(self, name: str) -> str | None:
        return super().channel_for(name) or (name if marks_faults(name) else None)


def word_reading(text: str, channel: str, monitor: Monitor) -> float:
    """For a channel of the monitor's `context`.

    A historian writes "Bad" for a value that it lacks, and a script "None". They are words only where the
    settings show that the channel says such things.
    """
    word = text.strip().casefold()
    is_label = isinstance(monitor, WithLabelColumn) and is_named(channel, monitor.column)
    conditions = [
        each for each in (monitor.run_when, *monitor.alarm_when) if each and each.channel == channel
    ]
    named = {each.value.casefold() for each in conditions}
    if word == "bad":
        is_meant = is_label or not named.isdisjoint({word, *NORMAL_WORDS})
    else:
        is_meant = word in named or (word == "none" and (is_label or channel not in monitor.operation))
    # In "amps > 2", "I/O Timeout" is no state.
    is_measured = channel != monitor.mode and any(each.operator[0] in "<>" for each in conditions)
    value = reading(text, words=not is_measured)
    return word_code(word) if is_meant and math.isnan(value) and not is_measured else value


def marks_fault(labels: Floats, column: str) -> Array:
    """The labels that are neither empty nor normal. Under a heading such as "is_ok", 1 is normal."""
    heading = key_of(column).removeprefix("is")
    numbers, words = [0], list(NORMAL_WORDS)
    if heading in NORMAL_WORDS and heading not in _DENIALS:
        numbers, words = [1], [*_AFFIRMATIONS, *(word for word in words if word not in _DENIALS)]
    return np.isfinite(labels) & ~np.isin(labels, [*numbers, *map(word_code, words)])
