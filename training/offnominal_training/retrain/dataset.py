"""All that a retrain needs, in a form that can travel to another machine.

Recorded history is read once, and its steps are sorted by what people have said of them.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np

from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.frame import mode_of
from offnominal_agent.core.model import FOREVER, Model
from offnominal_agent.core.samples import SECOND, Times
from offnominal_agent.store import episodes, training_records
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.episodes import Period
from offnominal_detectors.contract import Array, Progress
from offnominal_training.calibration.calibrate import needed
from offnominal_training.data import retained_data, zeros
from offnominal_training.data.learnable import (
    RecordedEpisode,
    doubted,
    missed_failures,
    next_repair,
    recorded_episodes,
    spans_of,
)
from offnominal_training.data.retained_data import LabelledEpisode, Reference
from offnominal_training.data.segments import BlockSampler, Segment, joined
from offnominal_training.data.time_ranges import within
from offnominal_training.data.zeros import Offsets
from offnominal_training.kinds.trainer import Predictor, Recorded, Trainer

LABEL_LASTS = 3600 * SECOND
"""An episode may run on after it is labelled normal, and worsen. Nobody has vouched for its later part."""
_RETAINED = ("normal", "fault")
_MISSED = "missed"


@dataclass(frozen=True, slots=True)
class RetrainData:
    current: Model
    trainer: Trainer
    reference: Segment
    history: Segment
    """Recorded since the reference period, clear of all episodes but those labelled normal."""
    flagged: Segment
    """What episodes with no label hold. It is never learned."""
    normal: dict[int, Segment] = field(default_factory=dict)
    faults: dict[int, Segment] = field(default_factory=dict)
    """Both by episode, and at the zeros of the reference period."""
    to_current_zeros: Offsets = field(default_factory=dict)
    """What takes readings back to the zeros that the current model knows."""
    missed: dict[int, Segment] = field(default_factory=dict)
    """By the time of each missed failure, what is recorded of its lead-up, which may be nothing."""
    overruled: list[int] = field(default_factory=list)
    """Episodes labelled normal that lie around a missed failure, and so are not learned."""
    too_short: list[int] = field(default_factory=list)
    """Episodes labelled normal that hold too little to learn from."""
    keeps_lead_up: bool = False
    """The reference period lies so far within a lead-up that too little would be left without it."""

    def current_predictor(self, *, adapts: bool = False) -> Predictor:
        """The current model as if re-zeroed. Otherwise it would flag every step, and catch every fault."""
        predictor, channels = (
            self.trainer.predictor(self.current, adapts=adapts),
            self.current.layout.channels,
        )
        return lambda segment: predictor(zeros.shifted_steps(segment, self.to_current_zeros, channels))

    def without(self, normal: Collection[int]) -> "RetrainData":
        """Less these episodes that are labelled normal."""
        kept = {episode: steps for episode, steps in self.normal.items() if episode not in normal}
        return replace(self, normal=kept)

    @property
    def rule(self) -> EpisodeRule:
        return self.trainer.kind.episode_rule(self.current.layout.period)


def build_dataset(
    database: Database,
    trainer: Trainer,
    current: Model,
    reference: Reference,
    own: Bundles,
    progress: Progress,
) -> RetrainData:
    """It also brings the monitor's retained labelled episodes up to date."""
    found = recorded_episodes(database, trainer.name)
    repairs = training_records.repairs(database, trainer.name)
    fixed, most = trainer.reference_steps(reference, current)
    rule = trainer.kind.episode_rule(current.layout.period)
    failures = missed_failures(database, trainer.name)
    around_failures = list(failures.values())
    sorter = _Sorter(rule, current, found, failures, fixed.values.shape[1], most)
    sorter.sort(trainer.recorded_steps(database, current, progress), reference.last)
    sorter.sort_late(partial(trainer.late_steps, database, current))
    fresh = sorter.labelled_episodes()
    fresh += _from_pictures(database, sorter.labelled, {each.episode for each in fresh})
    fresh += sorter.lead_ups()
    stored, shape = retained_data.labelled(own), _shape(current)
    kept = sorter.as_they_now_stand(stored.by_shape.get(shape, []), repairs)
    latest = stored.with_episodes(shape, _merged(fresh, kept))
    if latest.episodes or own.folder.exists():
        retained_data.save_labelled(own, latest)

    began = int(fixed.times.min())
    learned_since = began if reference.declared else max((t for t in repairs if t <= began), default=-FOREVER)
    normal, faults, overruled, too_short = {}, {}, [], []
    missed = dict.fromkeys(failures, fixed.rows(slice(0)))
    for each in latest.episodes:
        last = each.segment.times[-1]
        offsets = zeros.total(rezero for rezero in reference.rezeros if last < rezero.since)
        segment = zeros.shifted_steps(each.segment, offsets, current.layout.channels)
        if each.label == "fault":
            faults[each.episode] = segment
        elif each.label == _MISSED:
            # What came before an earlier repair was no warning of this failure.
            repaired = max((time for time in repairs if time < each.episode), default=-FOREVER)
            missed[each.episode] = segment.where(segment.times >= repaired)
        elif last >= learned_since and not trainer.can_learn(segment, current):
            too_short.append(each.episode)
        elif last >= learned_since:
            sound = segment.where(~within(segment.times, around_failures))
            if len(sound) and trainer.can_learn(sound, current):
                normal[each.episode] = sound
            else:
                overruled.append(each.episode)

    sound = fixed.where(~within(fixed.times, around_failures))
    keeps_lead_up = len(sound) < len(fixed) and not can_stand_alone(sound, current)

    current_offsets = training_records.offsets_of(database, trainer.name, current.version)
    to_current_zeros = zeros.between(zeros.total(reference.rezeros), current_offsets)
    return RetrainData(
        current,
        trainer,
        reference=fixed if keeps_lead_up else sound,
        history=sorter.history.segment(),
        flagged=sorter.flagged.segment(),
        normal=normal,
        faults=faults,
        to_current_zeros=to_current_zeros,
        missed=missed,
        overruled=overruled,
        too_short=too_short,
        keeps_lead_up=keeps_lead_up,
    )


def can_stand_alone(steps: Segment, current: Model) -> bool:
    """Whether they are enough for a reference period."""
    return len(steps) >= 2 * needed(current.inputs, current.window)


class _Sorter:
    def __init__(
        self,
        rule: EpisodeRule,
        current: Model,
        found: list[RecordedEpisode],
        failures: dict[int, tuple[int, int]],
        width: int,
        most: int,
    ) -> None:
        self._window, self._found, self._width, self._most = current.window, found, width, most
        margin = 0 if rule.each_alone else rule.clear_after * current.layout.period
        # An episode ends with its readings, but windows hold those for this much longer.
        tail = (current.window - 1) * current.layout.period
        doubtful = doubted(found, "retrain")
        self._doubtful = spans_of(doubtful, after=tail)
        self._never_learned = [*spans_of(doubtful, margin, tail + margin).tolist(), *failures.values()]
        unlabelled = [each for each in found if each.period.label is None]
        self._unlabelled = spans_of(
            (each for each in unlabelled if each.period.kind in ("machine", "change")), after=tail
        )
        self.labelled = [each for each in found if each.period.label in _RETAINED]
        self._labelled_spans = spans_of(self.labelled, 2 * tail, tail)
        self._vouched = spans_of((each for each in found if each.period.label == "normal"), after=tail)
        self.history, self.flagged = self._sampler(most), self._sampler(most // 4)
        self._by_episode: dict[int, BlockSampler] = {}
        half = max(most // (2 * len(failures) or 1), 1)
        # The last steps before a failure say most, so they are sampled apart and not thinned with the rest.
        self._lead_ups: dict[int, list[tuple[tuple[int, int], BlockSampler]]] = {}
        for time, (first, _) in failures.items():
            close = max(time - half * current.layout.period // 2, first)
            spans = (first, close - 1), (close, time)
            self._lead_ups[time] = [(span, self._sampler(half)) for span in spans]

    def sort(self, stream: Recorded, after: int) -> None:
        first = 0
        for steps, received in stream:
            times = steps.times
            later = (times > after) & (steps.reasons == 0)
            self.history.add(
                steps, first, later & ~within(times, self._never_learned) & ~within(times, self._vouched)
            )
            self.flagged.add(steps, first, later & within(times, self._unlabelled))
            starts, ends = self._labelled_spans.T
            for index in np.flatnonzero((starts <= times.max()) & (ends >= times.min())):
                self._add_to_episode(int(index), steps, first, received)
            for (start, end), sampler in chain.from_iterable(self._lead_ups.values()):
                if (wanted := (times >= start) & (times <= end)).any():
                    sampler.add(steps, first, wanted)
            first += len(steps)

    def sort_late(self, late_steps: Callable[[tuple[int, int]], Recorded]) -> None:
        """Late rows are learned only where a person has looked at them."""
        for index, each in enumerate(self.labelled):
            first, (start, end) = 0, self._labelled_spans[index].tolist()
            for steps, received in late_steps((start, end)) if each.period.late else ():
                if not first:
                    self._by_episode.pop(each.period.id, None)
                self._add_to_episode(index, steps, first, received)
                first += len(steps)

    def _add_to_episode(self, index: int, steps: Segment, first: int, received: Times) -> None:
        episode, (start, end) = self.labelled[index].period, self._labelled_spans[index]
        wanted = (steps.times >= start) & (steps.times <= end)
        most = self._most // len(self.labelled)
        if episode.label == "normal":
            wanted &= self._undoubted(episode, steps) & (received <= (episode.labelled_at or 0) + LABEL_LASTS)
        if _is_of_product(episode):
            # They may be all that there is of that product.
            most = max(most, self._most // 2, 4 * needed("frames", 1))
        if episode.id not in self._by_episode:
            self._by_episode[episode.id] = self._sampler(most)
        self._by_episode[episode.id].add(steps, first, wanted)

    def _undoubted(self, episode: Period | None, steps: Segment) -> Array:
        """The label of an unknown product speaks for its frames alone, whatever else passed meanwhile."""
        if episode and _is_of_product(episode):
            return np.array([mode_of(frame.mode) == mode_of(episode.mode) for frame in steps.frames], bool)
        return ~within(steps.times, self._doubtful)

    def labelled_episodes(self) -> list[LabelledEpisode]:
        latest = []
        for episode in (each.period for each in self.labelled):
            segment = self._by_episode.get(episode.id, self._sampler(1)).segment()
            inside = np.flatnonzero((segment.times >= episode.started) & (segment.times <= episode.ended))
            if not len(inside):
                continue
            segment = segment.take(np.arange(max(inside[0] - self._window + 1, 0), len(segment)))
            latest.append(LabelledEpisode.of(episode.id, str(episode.label), segment))
        return latest

    def lead_ups(self) -> list[LabelledEpisode]:
        found = []
        for time, parts in self._lead_ups.items():
            if recorded := [steps for _, sampler in parts if len(steps := sampler.segment())]:
                found.append(LabelledEpisode.of(time, _MISSED, joined(recorded)))
        return found

    def as_they_now_stand(self, kept: list[LabelledEpisode], repairs: list[int]) -> list[LabelledEpisode]:
        """Retained episodes under today's labels, less what a repair or a doubt has since taken from them."""
        periods = {each.period.id: each.period for each in self._found}
        standing = [old for old in kept if old.label == _MISSED and old.episode in self._lead_ups]
        for old in (each for each in kept if each.label != _MISSED):
            period, times = periods.get(old.episode), old.segment.times
            label = period.label if period else old.label
            started = period.started if period else int(times[: self._window][-1])
            wanted = times < next_repair(repairs, started)
            if label == "normal":
                wanted &= self._undoubted(period, old.segment)
            if label in _RETAINED and (wanted & (times >= started)).any():
                standing.append(LabelledEpisode.of(old.episode, str(label), old.segment.where(wanted)))
        return standing

    def _sampler(self, most: int) -> BlockSampler:
        return BlockSampler(self._width, most, self._window)


def _is_of_product(episode: Period) -> bool:
    return episode.kind == "mode" and episode.mode is not None


def _from_pictures(
    database: Database, labelled: list[RecordedEpisode], recorded: set[int]
) -> list[LabelledEpisode]:
    """An episode's own picture outlasts the recorded frames."""
    return [
        LabelledEpisode(episode.id, str(episode.label), frames=[frame])
        for episode in (each.period for each in labelled)
        if episode.id not in recorded and (frame := episodes.original(database, episode.id))
    ]


def _merged(fresh: list[LabelledEpisode], kept: list[LabelledEpisode]) -> list[LabelledEpisode]:
    """A kept one stands in where retention has taken its history, or its episode too."""
    latest = {each.episode: each for each in fresh}
    for old in kept:
        new = latest.get(old.episode)
        if new is None or (new.segment.times[0] > old.segment.times[0] and _extent(new) < _extent(old)):
            latest[old.episode] = old
    return [latest[episode] for episode in sorted(latest)]


def _extent(each: LabelledEpisode) -> int:
    return int(np.ptp(each.segment.times))


def _shape(model: Model) -> str:
    shaping = {
        key: value for key, value in model.settings.items() if key not in ("detector", "smallest_defect")
    }
    if model.layout.lags or model.layout.angles:
        shaping["columns"] = model.layout.lags, model.layout.angles, model.layout.turning
    return repr((model.layout.channels, model.layout.counters, model.layout.period, sorted(shaping.items())))
