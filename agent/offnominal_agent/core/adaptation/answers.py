"""What people's labels on open episodes do at once, with no refit.

normal  the channels' new level, and any new noise, count as normal beside the reference
fault   nothing adapts to the channels, so the alarm stays on until they return
sensor  the channels are left out until they read as they should

An answer lasts as long as its label does. Taking the label back undoes it.
"""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.adaptation.drift import DRIFT_HOURS, DriftModel
from offnominal_agent.core.episodes.changes import OpenChange
from offnominal_agent.core.episodes.episode import Driver, Episode
from offnominal_agent.core.samples import HOUR, Times
from offnominal_agent.core.scoring import LoadedModel
from offnominal_detectors.contract import Floats

_PLAIN_TO_SEE = 4.0
"""In standard deviations from step to step. A smaller offset shows only over days."""
_LEAST_STEPS = 10
_LEVEL_STEPS = 100
_KEPT_FOR_UNDO = 8


class Answer(Struct):
    episode: int
    """The id of the episode that carries the label."""
    label: str
    """normal or sensor. A fault needs no memory, since it acts only while its episode is open."""
    offsets: dict[int, float]
    """Its channels, each with its departure from the reference."""
    gains: dict[int, float] = {}
    closed: OpenChange | None = None
    """The change that it ended."""


class TakenOut(Struct):
    """A channel that is left out, and the stretch of its residuals that is being tested."""

    episode: Episode
    answer: int
    channel: int
    offset: float
    length: int
    steps: int = 0
    total: float = 0.0
    worst: float = 0.0
    latest: list[float] = []
    """Its latest residuals."""

    @classmethod
    def begin(
        cls, loaded: LoadedModel, answer: Answer, channel: int, time: int, clear_after: int
    ) -> "TakenOut":
        assert loaded.model.drift is not None
        name, offset = loaded.model.layout.channels[channel], answer.offsets[channel]
        episode = Episode(
            kind="instrument",
            verdict="unknown",
            started=time,
            ended=time,
            raised=time,
            summary=f"{name} is taken out as a sensor problem",
            drivers=[Driver(name, 1.0, unit=loaded.units[channel])],
        )
        is_slight = answer.closed and 0 < abs(offset) < _PLAIN_TO_SEE * loaded.model.drift.noise[channel]
        length = DRIFT_HOURS * HOUR // loaded.model.layout.period // 3 if is_slight else clear_after
        return cls(episode, answer.episode, channel, offset, max(length, _LEAST_STEPS))

    def level(self, noise: float) -> float:
        """Where it now reads, which a repair may have changed only a few steps ago."""
        latest = np.array(self.latest or [self.offset])
        return float(
            latest[
                np.abs(latest - np.sort(latest[-5:])[len(latest[-5:]) // 2]) <= _PLAIN_TO_SEE * noise
            ].mean()
        )

    def returns_after(self, residuals: Floats, times: Times, noise: float, accepted: float) -> int | None:
        """How many of the steps pass before a whole stretch has read as it should, if one has."""
        taken, self.latest = 0, [*self.latest, *residuals[-_LEVEL_STEPS:].tolist()][-_LEVEL_STEPS:]
        while taken < len(residuals):
            part = residuals[taken : taken + self.length - self.steps]
            taken, self.steps, self.total = (
                taken + len(part),
                self.steps + len(part),
                self.total + float(part.sum()),
            )
            self.worst = max(self.worst, float(np.abs(part).max()))
            self.episode.ended, self.episode.steps = int(times[taken - 1]), self.episode.steps + len(part)
            if self.steps == self.length:
                mean, worst = self.total / self.length, self.worst
                self.steps, self.total, self.worst = 0, 0.0, 0.0
                near = np.clip(abs(self.offset) / 3, noise / 2, 3 * noise) if self.offset else 3 * noise
                is_calm = worst < max(1.5 * _PLAIN_TO_SEE * noise, abs(self.offset) / 2) + abs(accepted)
                if min(abs(mean), abs(mean - accepted)) < near and is_calm:
                    return taken
        return None


class Answers(Struct):
    given: list[Answer] = []
    """Oldest first."""
    out: list[TakenOut] = []

    def to(self, episode: int) -> Answer | None:
        return next((answer for answer in self.given if answer.episode == episode), None)

    def add(self, answer: Answer) -> None:
        """Of the old ones that no longer act, a few are kept, for a label that is taken back."""
        self.withdraw(answer.episode)
        self.given.append(answer)
        normal = [each for each in self.given if each.label == "normal"]
        acting = {channel: each.episode for each in normal for channel in each.offsets}
        needed = {*acting.values(), *(each.answer for each in self.out)}
        older = (each for each in self.given[:-_KEPT_FOR_UNDO] if each.episode in needed)
        self.given = [*older, *self.given[-_KEPT_FOR_UNDO:]]

    def withdraw(self, episode: int) -> None:
        self.given = [answer for answer in self.given if answer.episode != episode]

    def accepted(self, channels: int) -> tuple[Floats, Floats]:
        """Each channel's offset and gain, by the latest answer that called it normal."""
        offsets, gains = np.zeros(channels), np.ones(channels)
        for answer in self.given:
            for channel in answer.offsets if answer.label == "normal" else ():
                offsets[channel], gains[channel] = answer.offsets[channel], answer.gains.get(channel, 1)
        return offsets, gains

    def move(self, moved: Floats) -> None:
        """For a new model, whose centre has moved so far."""
        for answer in self.given:
            answer.offsets = {at: offset - float(moved[at]) for at, offset in answer.offsets.items()}

    def follow(self, drift: DriftModel, deviations: Floats, times: Times) -> dict[int, int | None]:
        """For each channel that is taken out: after how many of these steps it has returned, if it has."""
        accepted = self.accepted(deviations.shape[1])[0]
        residuals = drift.residuals(deviations)
        if accepted.any():
            # Other channels predict it from their accepted levels. Its own offset counts from the reference.
            others = deviations - accepted * (np.abs(residuals - accepted) < np.abs(residuals))
            residuals = drift.residuals(others) + np.nan_to_num(deviations - others)
        returns = {}
        for each in self.out:
            known = np.flatnonzero(~np.isnan(deviations[:, each.channel]))
            own = residuals[known, each.channel], times[known]
            count = each.returns_after(*own, drift.noise[each.channel], accepted[each.channel])
            returns[each.channel] = None if count is None else int(known[count - 1]) + 1
            each.episode.open = count is None
        self.out = [each for each in self.out if each.episode.open]
        return returns
