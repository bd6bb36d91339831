"""Reads a monitor's recorded history once, and sorts its steps by what people have said of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from msgspec.structs import replace

from offnominal_agent.config import Monitor
from offnominal_agent.core.dedup import Deduplicator
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.model import FOREVER, Model
from offnominal_agent.core.samples import SECOND, Samples, Times
from offnominal_agent.core.steps import Stepper
from offnominal_agent.store import episodes, frames, history
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Progress
from offnominal_training.data import sources
from offnominal_training.data.labelled_episodes import LabelledEpisode, LabelledEpisodes
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.segments import BlockSampler, Segment
from offnominal_training.data.time_ranges import Selection, within
from offnominal_training.kinds.frames.injection import Camera
from offnominal_training.kinds.sensors import Sensors
from offnominal_training.reference import MOST_FRAME_BYTES
from offnominal_training.retrain.dataset import RetrainData

MOST_STEPS = 200_000
MOST_VALUES = 4_000_000
MOST_FRAMES = 400
"""Each of the reference, the history, and all labelled episodes together, is thinned to about these."""
LABEL_LASTS = 3600 * SECOND
"""An episode may run on after it is labelled normal, and worsen. Nobody has vouched for its later part."""
_Recorded = Iterator[tuple[Segment, Times]]
"""Steps, and when this box received each."""


@dataclass(frozen=True, slots=True)
class _Episode:
    id: int
    kind: str
    started: int
    ended: int
    label: str | None
    labelled_at: int | None


def build_dataset(
    database: Database,
    name: str,
    monitor: Monitor,
    current: Model,
    reference: Reference,
    kept: LabelledEpisodes | None,
    progress: Progress,
) -> tuple[RetrainData, LabelledEpisodes]:
    """Also returns the labelled episodes to keep, in place of `kept`."""
    query = "SELECT id, kind, started, ended, label, labelled_at FROM episodes WHERE monitor = ? ORDER BY id"
    found = [_Episode(*row) for row in database.execute(query, name)]
    words = dict(reference.samples.words) if reference.samples else {}
    if reference.samples is None:
        size = max(len(frame.body) for frame in reference.frames) + 1
        sorter = _Sorter(monitor, current, found, min(MOST_FRAMES, MOST_FRAME_BYTES // 2 // size))
        fixed = Segment.of_frames(reference.frames)
        stream = _frames(frames.recorded(database, name))
    else:
        sorter = _Sorter(
            monitor, current, found, min(MOST_STEPS, MOST_VALUES // len(current.layout.channels))
        )
        fixed = sorter.thinned(_steps(monitor, current, [reference.samples], words))
        recorded = sources.History(history.rows(database, name), history.read(database, name))
        stream = _steps(monitor, current, recorded.read(Selection(), progress), words)
    sorter.sort(stream, reference.last)

    fresh = sorter.labelled_episodes() + (_from_pictures(database, sorter) if reference.frames else [])
    labelled_episodes = _merged(fresh, kept, found, _shape(current))
    repaired = int(fixed.times.min()) if reference.declared else -FOREVER
    normal = {
        each.episode: each.segment
        for each in labelled_episodes.episodes
        if each.label == "normal" and each.segment.times[-1] >= repaired and _teaches(each.segment, current)
    }
    faults = {each.episode: each.segment for each in labelled_episodes.episodes if each.label == "fault"}
    trainer = Camera(monitor) if reference.frames else Sensors(monitor, current, words)
    clear, flagged = sorter.history.segment(), sorter.flagged.segment()
    return RetrainData(monitor, current, trainer, fixed, clear, flagged, normal, faults), labelled_episodes


class _Sorter:
    def __init__(self, monitor: Monitor, current: Model, found: list[_Episode], most: int) -> None:
        self._current, self._most = current, most
        period = current.layout.period
        margin = (
            0 if monitor.kind == "frames" and monitor.feed == "parts" else monitor.steps_to_close * period
        )
        self._lead = 2 * (current.window - 1) * period
        self._doubtful = _spans(each for each in found if each.label != "normal")
        self._near_doubt = self._doubtful + np.array([-margin, margin])
        self._unlabelled = _spans(each for each in found if each.label is None and each.kind == "machine")
        self.labelled = [each for each in found if each.label in ("normal", "fault")]
        self._labelled_spans = _spans(self.labelled)
        self._vouched = _spans(each for each in found if each.label == "normal")
        self.history, self.flagged = self._collector(most), self._collector(most // 4)
        self._by_episode: dict[int, BlockSampler] = {}

    def thinned(self, stream: _Recorded) -> Segment:
        collector, first = self._collector(self._most), 0
        for steps, _ in stream:
            collector.add(steps, first, steps.reasons == 0)
            first += len(steps)
        return collector.segment()

    def sort(self, stream: _Recorded, after: int) -> None:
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
                    self._by_episode[episode.id] = self._collector(self._most // len(self.labelled))
                self._by_episode[episode.id].add(steps, first, wanted)
            first += len(steps)

    def labelled_episodes(self) -> list[LabelledEpisode]:
        labelled_episodes = []
        for episode in self.labelled:
            segment = self._by_episode.get(episode.id, self._collector(1)).segment()
            inside = np.flatnonzero(segment.times >= episode.started)
            if not len(inside):
                continue
            segment = segment.take(np.arange(max(inside[0] - self._current.window + 1, 0), len(segment)))
            held = (None, segment.frames) if self._current.inputs == "frames" else (segment, [])
            labelled_episodes.append(LabelledEpisode(episode.id, str(episode.label), *held))
        return labelled_episodes

    def _collector(self, most: int) -> BlockSampler:
        return BlockSampler(len(self._current.layout.channels) or 1, most, self._current.window)


def _spans(chosen: Iterable[_Episode]) -> Times:
    return np.array([(each.started, each.ended) for each in chosen], np.int64).reshape(-1, 2)


def _steps(monitor: Monitor, model: Model, chunks: Iterable[Samples], words: dict[float, str]) -> _Recorded:
    """As a fit sees them: no sensor counts as stuck."""
    layout = replace(model.layout, stuck_after=np.full(len(model.layout.channels), FOREVER))
    stepper, sequencer = Stepper(monitor, layout), Deduplicator()
    for batch in (batch for chunk in chunks for batch in chunk.batches()):
        words |= batch.words
        steps = stepper.feed(batch.take(~sequencer.repeats(batch)))
        if len(steps.times):
            rows = np.searchsorted(np.maximum.accumulate(batch.times), steps.times).clip(max=len(batch) - 1)
            yield (
                Segment(steps.times, steps.values, steps.modes, steps.reasons, steps.ages),
                batch.received[rows],
            )


def _frames(recorded: Iterator[Frame]) -> _Recorded:
    while batch := list(islice(recorded, 32)):
        segment = Segment.of_frames(batch)
        yield segment, segment.times


def _from_pictures(database: Database, sorter: _Sorter) -> list[LabelledEpisode]:
    """An episode's own picture outlasts the recorded frames."""
    recorded = {labelled_episode.episode for labelled_episode in sorter.labelled_episodes()}
    return [
        LabelledEpisode(episode.id, str(episode.label), frames=[Frame(body, episode.started)])
        for episode in sorter.labelled
        if episode.id not in recorded and (body := episodes.pictures(database, episode.id).get("original"))
    ]


def _merged(
    fresh: list[LabelledEpisode], kept: LabelledEpisodes | None, found: list[_Episode], shape: str
) -> LabelledEpisodes:
    """A kept lesson stands in where retention has taken its history, or its episode too."""
    labels = {episode.id: episode.label for episode in found}
    labelled_episodes = {labelled_episode.episode: labelled_episode for labelled_episode in fresh}
    for old in kept.episodes if kept and kept.shape == shape else []:
        label, new = labels.get(old.episode, old.label), labelled_episodes.get(old.episode)
        shrunk = new is None or (
            old.label == label
            and new.segment.times[0] >= old.segment.times[0]
            and _extent(new) < _extent(old)
        )
        if label in ("normal", "fault") and shrunk:
            labelled_episodes[old.episode] = replace(old, label=label)
    return LabelledEpisodes(shape, [labelled_episodes[episode] for episode in sorted(labelled_episodes)])


def _extent(labelled_episode: LabelledEpisode) -> int:
    return int(np.ptp(labelled_episode.segment.times))


def _teaches(segment: Segment, model: Model) -> bool:
    return model.inputs == "frames" or bool(
        ((segment.ages >= model.window) & np.isfinite(segment.values).all(axis=1)).any()
    )


def _shape(model: Model) -> str:
    shaping = {key: value for key, value in model.settings.items() if key != "detector"}
    return repr((model.layout.channels, model.layout.counters, model.layout.period, sorted(shaping.items())))
