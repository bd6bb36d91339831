"""What a live monitor has to say about its messages, short of refusing them."""

import logging
from collections.abc import Container, Iterable

import numpy as np

from offnominal_agent.clock import now
from offnominal_agent.config import Monitor
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import ABSENT, DAY, SAMPLE_RATE, Samples
from offnominal_agent.formats.common.batch import Decoded
from offnominal_agent.text import listed, printable

_MOST_NOTES = 10
log = logging.getLogger(__name__)


class FieldNotes:
    """Guesses stand until the agent restarts or reloads. A value that could not be read stands for a day."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._notes: dict[str, tuple[str, int | None]] = {}

    def take(self, decoded: Decoded, watched: Container[str]) -> None:
        for field, sentence in decoded.remarks(watched).items():
            if not sentence:
                self._notes.pop(field, None)
                continue
            if field not in self._notes:
                if len(self.current()) >= _MOST_NOTES:
                    continue
                log.warning("%s: %s", self._name, sentence)
            self._notes[field] = sentence, now() + DAY if field in decoded.unread else None

    def current(self) -> list[str]:
        self._notes = {field: note for field, note in self._notes.items() if not note[1] or note[1] > now()}
        return [sentence for sentence, _ in self._notes.values()]


class UnwatchedChannels:
    """Those that hold numbers, and that neither the model nor a setting uses."""

    def __init__(self, name: str, monitor: Monitor) -> None:
        self._name = name
        self._used = {SAMPLE_RATE, *monitor.context, *(limit.channel for limit in monitor.alarm_when)}
        self._numeric: dict[str, None] = {}
        self._settled: tuple[str, ...] = ()
        self._judged: tuple[Model | None, int] = None, 0
        self._notes: list[str] = []

    def take(self, samples: Samples) -> None:
        if samples.channels == self._settled:
            return
        has_numbers = (np.isfinite(samples.values) & (samples.values != ABSENT)).any(axis=0)
        self._numeric |= {name: None for name, has in zip(samples.channels, has_numbers, strict=True) if has}
        self._settled = samples.channels if has_numbers.all() else ()

    def notes(self, model: Model | None) -> list[str]:
        if model is not self._judged[0] or len(self._numeric) != self._judged[1]:
            self._judged, before = (model, len(self._numeric)), self._notes
            self._notes = self._about(model.layout.channels) if model else []
            for note in set(self._notes) - set(before):
                log.warning("%s: %s", self._name, note)
        return self._notes

    def _about(self, watched: Iterable[str]) -> list[str]:
        used = {name.casefold() for name in (*watched, *self._used)}
        if not (unwatched := [name for name in self._numeric if name.casefold() not in used]):
            return []
        return [
            f"Recorded, but not watched by the model: {printable(listed(unwatched))}. "
            "To watch a channel, fit on history that holds it. To leave it out, list it in ignore."
        ]


def common_units(models: Iterable[Model]) -> dict[str, str]:
    """Where the assets' models disagree, a channel gets a unit that no reading is in, such as "W or kW"."""
    found: dict[str, set[str]] = {}
    for model in models:
        for channel, unit in model.units.items():
            found.setdefault(channel, set()).add(unit)
    return {channel: " or ".join(sorted(units - {""})) for channel, units in found.items()}
