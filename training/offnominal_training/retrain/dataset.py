"""All that a retrain needs, in a form that can travel to another machine.

Recorded history is read once, and its steps are sorted by what people have said of them.
"""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.model import FOREVER, Model
from offnominal_agent.core.samples import SECOND
from offnominal_agent.store import episodes
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.episodes import Period
from offnominal_detectors.contract import Progress
from offnominal_training.data import retained_data
from offnominal_training.data.learnable import doubted, spans_of
from offnominal_training.data.retained_data import LabelledEpisode, LabelledEpisodes, Reference
from offnominal_training.data.segments import BlockSampler, Segment
from offnominal_training.data.time_ranges import within
from offnominal_training.kinds.trainer import Recorded, Trainer

LABEL_LASTS = 3600 * SECOND
"""An episode may run on after it is labelled normal, and worsen. Nobody has vouched for its later part."""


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
    """Both by episode."""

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
    found = episodes.periods(database, trainer.name)
    fixed, most = trainer.reference_steps(reference, current)
    sorter = _Sorter(trainer.kind.episode_rule(current.layout.period), current, found, most)
    sorter.sort(trainer.recorded_steps(database, current, progress), reference.last)
    fresh = sorter.labelled_episodes()
    fresh += _from_pictures(database, sorter.labelled, {each.episode for each in fresh})
    latest = _merged(fresh, retained_data.load(own, LabelledEpisodes), found, _shape(current))
    if latest.episodes or own.folder.exists():
        retained_data.save(own, latest)
    repaired = int(fixed.times.min()) if reference.declared else -FOREVER
    normal, faults = {}, {}
    for each in latest.episodes:
        if each.label == "fault":
            faults[each.episode] = each.segment
        elif each.segment.times[-1] >= repaired and trainer.can_learn(each.segment, current):
            normal[each.episode] = each.segment

    clear, flagged = sorter.history.segment(), sorter.flagged.segment()
    return RetrainData(current, trainer, fixed, clear, flagged, normal, faults)


class _Sorter:
    def __init__(self, rule: EpisodeRule, current: Model, found: list[Period], most: int) -> None:
        self._current, self._most = current, most
        period = current.layout.period
        margin = 0 if rule.each_alone else rule.clear_after * period
        self._lead = 2 * (current.window - 1) * period
        self._doubtful = spans_of(doubted(found, "retrain"))
        self._near_doubt = self._doubtful + np.array([-margin, margin])
        self._unlabelled = spans_of(each for each in found if each.label is None and each.kind == "machine")
        self.labelled = [each for each in found if each.label in ("normal", "fault")]
        self._labelled_spans = spans_of(self.labelled)
        self._vouched = spans_of(each for each in found if each.label == "normal")
        self.history, self.flagged = self._sampler(most), self._sampler(most // 4)
        self._by_episode: dict[int, BlockSampler] = {}

    def sort(self, stream: Recorded, after: int) -> None:
        first = 0
        for steps, received in stream:
            times = steps.times
            later = (times > after) & (steps.reasons == 0)
            self.history.add(
                steps, first, later & ~within(times, self._near_doubt) & ~within(times, self._vouched)
            )
            self.flagged.add(steps, first, later & within(times, self._unlabelled))
            starts, ends = self._labelled_spans.T
            touched = np.flatnonzero((starts - self._lead <= times.max()) & (ends >= times.min()))
            clear = ~within(times, self._doubtful)
            for episode in (self.labelled[index] for index in touched):
                wanted = (times >= episode.started - self._lead) & (times <= episode.ended)
                if episode.label == "normal":
                    wanted &= clear & (received <= (episode.labelled_at or 0) + LABEL_LASTS)
                if episode.id not in self._by_episode:
                    self._by_episode[episode.id] = self._sampler(self._most // len(self.labelled))
                self._by_episode[episode.id].add(steps, first, wanted)
            first += len(steps)

    def labelled_episodes(self) -> list[LabelledEpisode]:
        latest = []
        for episode in self.labelled:
            segment = self._by_episode.get(episode.id, self._sampler(1)).segment()
            inside = np.flatnonzero(segment.times >= episode.started)
            if not len(inside):
                continue
            segment = segment.take(np.arange(max(inside[0] - self._current.window + 1, 0), len(segment)))
            latest.append(LabelledEpisode.of(episode.id, str(episode.label), segment))
        return latest

    def _sampler(self, most: int) -> BlockSampler:
        return BlockSampler(len(self._current.layout.channels) or 1, most, self._current.window)


def _from_pictures(database: Database, labelled: list[Period], recorded: set[int]) -> list[LabelledEpisode]:
    """An episode's own picture outlasts the recorded frames."""
    return [
        LabelledEpisode(episode.id, str(episode.label), frames=[Frame(body, episode.started)])
        for episode in labelled
        if episode.id not in recorded and (body := episodes.picture(database, episode.id, "original"))
    ]


def _merged(
    fresh: list[LabelledEpisode], kept: LabelledEpisodes | None, found: list[Period], shape: str
) -> LabelledEpisodes:
    """A kept one stands in where retention has taken its history, or its episode too."""
    labels = {episode.id: episode.label for episode in found}
    latest = {each.episode: each for each in fresh}
    for old in kept.episodes if kept and kept.shape == shape else []:
        label, new = labels.get(old.episode, old.label), latest.get(old.episode)
        shrunk = new is None or (
            old.label == label
            and new.segment.times[0] >= old.segment.times[0]
            and _extent(new) < _extent(old)
        )
        if label in ("normal", "fault") and shrunk:
            latest[old.episode] = replace(old, label=label)
    return LabelledEpisodes(shape, [latest[episode] for episode in sorted(latest)])


def _extent(each: LabelledEpisode) -> int:
    return int(np.ptp(each.segment.times))


def _shape(model: Model) -> str:
    shaping = {key: value for key, value in model.settings.items() if key != "detector"}
    return repr((model.layout.channels, model.layout.counters, model.layout.period, sorted(shaping.items())))
