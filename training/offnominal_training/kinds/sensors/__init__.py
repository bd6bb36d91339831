"""Fits, scores and injects faults for a monitor of sensors. Every model keeps the current one's layout."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import Codes
from offnominal_agent.core.model import FitReport, Model
from offnominal_agent.core.scoring import LoadedModel, ScoreBuffer
from offnominal_agent.core.steps import Steps
from offnominal_agent.errors import UserError
from offnominal_detectors.contract import Array, Progress
from offnominal_training.data.oversample import interleave
from offnominal_training.data.segments import Segment, joined
from offnominal_training.kinds.sensors import injection
from offnominal_training.kinds.sensors.fitting import (
    TrainingSet,
    fit_modes,
    learnable_modes,
    usable_steps,
)
from offnominal_training.kinds.sensors.schema_inference import with_channel_stats
from offnominal_training.retrain.dataset import Predictor, Trials, Wear


@dataclass(frozen=True, slots=True)
class Sensors:
    monitor: Monitor
    like: Model
    words: dict[float, str]

    def ends(self, segment: Segment) -> Array:
        """The steps that end a window fit to learn from."""
        return (
            np.flatnonzero(usable_steps(self.monitor, _steps(segment), self.like.window))
            if len(segment)
            else segment.ages
        )

    def under(self, monitor: Monitor) -> "Sensors":
        return replace(self, monitor=monitor)

    def fit(
        self, history: list[Segment], labelled_episodes: list[Segment], notes: list[str], progress: Progress
    ) -> Model:
        segments = [joined(history), *labelled_episodes]
        every, offsets = joined(segments), np.cumsum([0, *map(len, segments[:-1])])
        sources = [offset + self.ends(segment) for offset, segment in zip(offsets, segments, strict=True)]
        ends = np.concatenate(sources)
        window, lines = self.like.window, list(notes)
        training_sets = {}
        for mode in learnable_modes(self.monitor, every.modes[ends], window, self.words, lines):
            base, *new_normal_ids = (at[every.modes[at] == mode] for at in sources)
            segment = every.windows_ending(
                interleave(base, [at for at in new_normal_ids if len(at)], window), window
            )
            training_sets[mode] = TrainingSet(
                segment.times, segment.values, np.flatnonzero(segment.ages >= window), is_interleaved=True
            )
        if not training_sets:
            raise UserError("no mode has enough normal steps to learn from.")
        period = self.like.layout.period
        mode_models = fit_modes(self.monitor, training_sets, period, window, self.words, lines, progress)

        layout = with_channel_stats(self.like.layout, _steps(every))
        stuck_after = np.maximum(layout.stuck_after, self.like.layout.stuck_after)
        used = every.times[ends]
        return structs.replace(
            self.like,
            version="",
            layout=structs.replace(layout, stuck_after=stuck_after),
            mode_models=mode_models,
            report=FitReport(first=int(used.min()), last=int(used.max()), steps=len(used), lines=lines),
        )

    def predictor(self, model: Model) -> Predictor:
        judge = LoadedModel(self.monitor, model)

        def verdicts(segment: Segment) -> Codes:
            track = ScoreBuffer.empty(segment.values.shape[1]).followed_by(_steps(segment))
            if len(segment):
                scorable = np.flatnonzero(judge.reasons(track, _steps(segment)) == 0)
                batches = len(scorable) * model.window * segment.values.shape[1] // 2**21 + 1
                for batch in np.array_split(scorable, batches):
                    judge.score(track, batch)
            return track.verdicts

        return verdicts

    def trials(self, normal: Segment, reference_model: Model) -> Trials | None:
        return injection.faults(self.monitor, reference_model, normal)

    def wear(self, reference: Segment, history: Segment, reference_model: Model) -> Wear | None:
        return injection.wear(self.monitor, reference_model, reference, history)


def _steps(segment: Segment) -> Steps:
    return Steps(segment.times, segment.values, segment.modes, segment.reasons, segment.ages, None, 0)
