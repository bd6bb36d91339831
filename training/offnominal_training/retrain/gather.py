"""Reads a monitor's recorded history once, and sorts its steps by what people have said of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from msgspec.structs import replace

from offnominal_agent.config import Monitor
from offnominal_agent.core.camera.frame import Frame
from offnominal_agent.core.model import FOREVER, Model
from offnominal_agent.core.samples import SECOND, Samples, Times
from offnominal_agent.core.sequence import Sequencer
from offnominal_agent.core.steps import Stepper
from offnominal_agent.store import episodes, frames, history
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Progress
from offnominal_training import sources
from offnominal_training.keepsakes import Reference
from offnominal_training.reference import MOST_FRAME_BYTES
from offnominal_training.retrain.cameras import Camera
from offnominal_training.retrain.clips import Clip, Collector
from offnominal_training.retrain.lessons import Lesson, Lessons
from offnominal_training.retrain.material import Material
from offnominal_training.retrain.sensors import Sensors
from offnominal_training.selection import Selection, within

MOST_STEPS = 200_000
MOST_VALUES = 4_000_000
MOST_FRAMES = 400
"""Each of the reference, the history, and all labelled episodes together, is thinned to about these."""
LABEL_LASTS = 3600 * SECOND
"""An episode may run on after it is labelled normal, and worsen. Nobody has vouched for its later part."""
Stream = Iterator[tuple[Clip, Times]]
"""Steps, and when this box received each."""


@dataclass(frozen=True, slots=True)
class _Episode:
    id: int
    kind: str
    started: int
    ended: int
    label: str | None
    labelled_at: int | None


def gather(
    database: Database,
    name: str,
    monitor: Monitor,
    current: Model,
    reference: Reference,
    kept: Lessons | None,
    progress: Progress,
) -> tuple[Material, Lessons]:
    """Also returns the labelled episodes to keep, in place of `kept`."""
    query = "SELECT id, kind, started, ended, label, labelled_at FROM episodes WHERE monitor = ? ORDER BY id"
    found = [_Episode(*row) for row in database.execute(query, name)]
    words = dict(reference.samples.words) if reference.samples else {}
    if reference.samples is None:
        size = max(len(frame.body) for frame in reference.frames) + 1
        sorter = _Sorter(monitor, current, found, min(MOST_FRAMES, MOST_FRAME_BYTES // 2 // size))
        fixed = Clip.of_frames(reference.frames)
        stream = _frames(frames.recorded(database, name))
    else:
        sorter = _Sorter(
            monitor, current, found, min(MOST_STEPS, MOST_VALUES // len(current.layout.channels))
        )
        fixed = sorter.thinned(_steps(monitor, current, [reference.samples], words))
        recorded = sources.Source(history.rows(database, name), history.read(database, name))
        stream = _steps(monitor, current, recorded.read(Selection(), progress), words)
    sorter.sort(stream, reference.last)

    fresh = sorter.lessons() + (_from_pictures(database, sorter) if reference.frames else [])
    lessons = _merged(fresh, kept, found, _shape(current))
    repaired = int(fixed.times.min()) if reference.declared else -FOREVER
    normal = {
        each.episode: each.clip
        for each in lessons.lessons
        if each.label == "normal" and each.clip.times[-1] >= repaired and _teaches(each.clip, current)
    }
    faults = {each.episode: each.clip for each in lessons.lessons if each.label == "fault"}
    subject = Camera(monitor) if reference.frames else Sensors(monitor, current, words)
    clear, flagged = sorter.history.clip(), sorter.flagged.clip()
    return Material(monitor, current, subject, fixed, clear, flagged, normal, faults), lessons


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
        self._by_episode: dict[int, Collector] = {}

    def thinned(self, stream: Stream) -> Clip:
        collector, first = self._collector(self._most), 0
        for steps, _ in stream:
            collector.add(steps, first, steps.reasons == 0)
            first += len(steps)
        return collector.clip()

    def sort(self, stream: Stream, after: int) -> None:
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

    def lessons(self) -> list[Lesson]:
        lessons = []
        for episode in self.labelled:
            clip = self._by_episode.get(episode.id, self._collector(1)).clip()
            inside = np.flatnonzero(clip.times >= episode.started)
            if not len(inside):
                continue
            clip = clip.take(np.arange(max(inside[0] - self._current.window + 1, 0), len(clip)))
            held = (None, clip.frames) if self._current.inputs == "frames" else (clip, [])
            lessons.append(Lesson(episode.id, str(episode.label), *held))
        return lessons

    def _collector(self, most: int) -> Collector:
        return Collector(len(self._current.layout.channels) or 1, most, self._current.window)


def _spans(chosen: Iterable[_Episode]) -> Times:
    return np.array([(each.started, each.ended) for each in chosen], np.int64).reshape(-1, 2)


def _steps(monitor: Monitor, model: Model, chunks: Iterable[Samples], words: dict[float, str]) -> Stream:
    """As a fit sees them: no sensor counts as stuck."""
    layout = replace(model.layout, stuck_after=np.full(len(model.layout.channels), FOREVER))
    stepper, sequencer = Stepper(monitor, layout), Sequencer()
    for batch in (batch for chunk in chunks for batch in chunk.batches()):
        words |= batch.words
        steps = stepper.feed(batch.take(~sequencer.repeats(batch)))
        if len(steps.times):
            rows = np.searchsorted(np.maximum.accumulate(batch.times), steps.times).clip(max=len(batch) - 1)
            yield (
                Clip(steps.times, steps.values, steps.modes, steps.reasons, steps.ages),
                batch.received[rows],
            )


def _frames(recorded: Iterator[Frame]) -> Stream:
    while batch := list(islice(recorded, 32)):
        clip = Clip.of_frames(batch)
        yield clip, clip.times


def _from_pictures(database: Database, sorter: _Sorter) -> list[Lesson]:
    """An episode's own picture outlasts the recorded frames."""
    recorded = {lesson.episode for lesson in sorter.lessons()}
    return [
        Lesson(episode.id, str(episode.label), frames=[Frame(body, episode.started)])
        for episode in sorter.labelled
        if episode.id not in recorded and (body := episodes.pictures(database, episode.id).get("original"))
    ]


def _merged(fresh: list[Lesson], kept: Lessons | None, found: list[_Episode], shape: str) -> Lessons:
    """A kept lesson stands in where retention has taken its history, or its episode too."""
    labels = {episode.id: episode.label for episode in found}
    lessons = {lesson.episode: lesson for lesson in fresh}
    for old in kept.lessons if kept and kept.shape == shape else []:
        label, new = labels.get(old.episode, old.label), lessons.get(old.episode)
        shrunk = new is None or (
            old.label == label and new.clip.times[0] >= old.clip.times[0] and _extent(new) < _extent(old)
        )
        if label in ("normal", "fault") and shrunk:
            lessons[old.episode] = replace(old, label=label)
    return Lessons(shape, [lessons[episode] for episode in sorted(lessons)])


def _extent(lesson: Lesson) -> int:
    return int(np.ptp(lesson.clip.times))


def _teaches(clip: Clip, model: Model) -> bool:
    return model.inputs == "frames" or bool(
        ((clip.ages >= model.window) & np.isfinite(clip.values).all(axis=1)).any()
    )


def _shape(model: Model) -> str:
    shaping = {key: value for key, value in model.settings.items() if key != "detector"}
    return repr((model.layout.channels, model.layout.counters, model.layout.period, sorted(shaping.items())))
