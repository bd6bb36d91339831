"""Fits, scores and injects faults for a monitor of sensors. Every model keeps the current one's layout."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from offnominal_agent.config import Monitor
from offnominal_agent.core.decide import Codes
from offnominal_agent.core.model import Model, Report
from offnominal_agent.core.scoring import Judge, Track
from offnominal_agent.core.steps import Steps
from offnominal_agent.errors import UserError
from offnominal_detectors.contract import Array, Progress
from offnominal_training.fitting import Course, fit_baselines, learnable_modes, usable_steps
from offnominal_training.retrain import injection
from offnominal_training.retrain.clips import Clip, joined
from offnominal_training.retrain.material import Judging, Trials, Wear
from offnominal_training.retrain.weave import woven
from offnominal_training.survey import with_habits


@dataclass(frozen=True, slots=True)
class Sensors:
    monitor: Monitor
    like: Model
    words: dict[float, str]

    def ends(self, clip: Clip) -> Array:
        """The steps that end a window fit to learn from."""
        return (
            np.flatnonzero(usable_steps(self.monitor, _steps(clip), self.like.window))
            if len(clip)
            else clip.ages
        )

    def under(self, monitor: Monitor) -> "Sensors":
        return replace(self, monitor=monitor)

    def fit(self, history: list[Clip], lessons: list[Clip], notes: list[str], progress: Progress) -> Model:
        clips = [joined(history), *lessons]
        every, offsets = joined(clips), np.cumsum([0, *map(len, clips[:-1])])
        sources = [offset + self.ends(clip) for offset, clip in zip(offsets, clips, strict=True)]
        ends = np.concatenate(sources)
        window, lines = self.like.window, list(notes)
        courses = {}
        for mode in learnable_modes(self.monitor, every.modes[ends], window, self.words, lines):
            base, *taught = (at[every.modes[at] == mode] for at in sources)
            clip = every.windows_ending(woven(base, [at for at in taught if len(at)], window), window)
            courses[mode] = Course(
                clip.times, clip.values, np.flatnonzero(clip.ages >= window), is_woven=True
            )
        if not courses:
            raise UserError("no mode has enough normal steps to learn from.")
        period = self.like.layout.period
        baselines = fit_baselines(self.monitor, courses, period, window, self.words, lines, progress)

        habits = with_habits(self.like.layout, _steps(every))
        stuck_after = np.maximum(habits.stuck_after, self.like.layout.stuck_after)
        used = every.times[ends]
        return structs.replace(
            self.like,
            version="",
            layout=structs.replace(habits, stuck_after=stuck_after),
            baselines=baselines,
            report=Report(first=int(used.min()), last=int(used.max()), steps=len(used), lines=lines),
        )

    def judging(self, model: Model) -> Judging:
        judge = Judge(self.monitor, model)

        def verdicts(clip: Clip) -> Codes:
            track = Track.empty(clip.values.shape[1]).followed_by(_steps(clip))
            if len(clip):
                scorable = np.flatnonzero(judge.reasons(track, _steps(clip)) == 0)
                batches = len(scorable) * model.window * clip.values.shape[1] // 2**21 + 1
                for batch in np.array_split(scorable, batches):
                    judge.score(track, batch)
            return track.verdicts

        return verdicts

    def trials(self, normal: Clip, anchor: Model) -> Trials | None:
        return injection.faults(self.monitor, anchor, normal)

    def wear(self, reference: Clip, history: Clip, anchor: Model) -> Wear | None:
        return injection.wear(self.monitor, anchor, reference, history)


def _steps(clip: Clip) -> Steps:
    return Steps(clip.times, clip.values, clip.modes, clip.reasons, clip.ages, None, 0)
