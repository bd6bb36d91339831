"""The episode for conditions that the history never held."""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.episodes.changes import RESUMES_WITHIN
from offnominal_agent.core.episodes.episode import Driver, Episode, rounded
from offnominal_agent.core.episodes.faults import STEPS_TO_CLEAR, OpenFault, follow_fault, lead_in
from offnominal_agent.core.limits import Codes, Reason
from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.step_scorer import StepScorer


class NewConditions(Struct):
    held: OpenFault | None = None
    last: Episode | None = None
    """It is taken up again if the same comes back, as a summer's heat does each afternoon."""

    def feed(self, scorer: StepScorer, reasons: Codes) -> list[Episode]:
        """The episodes that the steps at the end of the buffer have opened, changed or closed."""
        active, buffer = reasons == Reason.UNKNOWN_CONDITIONS, scorer.buffer
        if not self.held and not any_true(active):
            return []
        first, new = len(buffer) - len(reasons), scorer.new_conditions()
        active &= new[first:].any(axis=1)

        def begin(step: int) -> Episode:
            episode = _episode(scorer, first + step, int(new[first + step].argmax()))
            last = self.last
            if last and _way(last) == _way(episode) and episode.started - last.ended < RESUMES_WITHIN:
                return last
            self.last = episode
            return episode

        if self.held:
            # A checkpoint stores the one episode twice.
            self.last = self.held.episode
        times = buffer.times[first:]
        self.held, changed = follow_fault(self.held, active, reasons == 0, times, STEPS_TO_CLEAR, begin)
        return changed

    def close(self) -> list[Episode]:
        closed, self.held, self.last = [self.held.episode] if self.held else [], None, None
        for episode in closed:
            episode.open = False
        return closed


def _way(episode: Episode) -> tuple[str, bool]:
    [driver] = episode.drivers
    return driver.channel, (driver.actual or 0) > (driver.expected or 0)


def _episode(scorer: StepScorer, step: int, condition: int) -> Episode:
    loaded, buffer, column = scorer.loaded, scorer.buffer, scorer.loaded.watched + condition
    name, reading, time = (
        loaded.model.layout.channels[column],
        buffer.values[step, column],
        buffer.times[step],
    )
    nearest = np.clip(reading, *loaded.conditions[buffer.modes[step]].seen[:, condition])
    driver = Driver(name, 1.0, rounded(reading), rounded(nearest), loaded.units[column])
    bound = f"{'above' if reading > nearest else 'below'} {driver.shown(nearest)}"
    return Episode(
        kind="mode",
        verdict="unknown",
        started=int(time),
        ended=int(time),
        summary=f"{name} read {driver.shown(reading)}, and the history held nothing {bound}",
        model=loaded.model.version,
        drivers=[driver],
        evidence=lead_in(buffer, step, name, column),
    )
