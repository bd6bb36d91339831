"""The fixed reference period: how it is read, and the first model that is fitted on it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from offnominal_agent.clock import now
from offnominal_agent.config import Config, Monitor
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.store import frames, training_records
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Progress, silent
from offnominal_training.data import retained_data, sources
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.subsample import thinned
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds.frames import fit_frames
from offnominal_training.kinds.sensors.fitting import fit_model

MOST_FRAMES = 5000
MOST_FRAME_BYTES = 2**29


@dataclass(frozen=True, slots=True)
class FirstFit:
    """Call it, on any machine, for a model of the reference period."""

    monitor: Monitor
    reference: Reference
    notes: list[str]

    def __call__(self, progress: Progress = silent) -> Model:
        if self.reference.samples is None:
            return fit_frames(self.monitor, self.reference.frames, progress, self.notes)
        return fit_model(self.monitor, [self.reference.samples], progress, self.notes)

    def install(self, bundles: Bundles, model: Model) -> Model:
        model = bundles.save(model)
        retained_data.save(bundles, self.reference)
        bundles.activate(model.version)
        return model


def first_fit(
    config: Config, database: Database, name: str, selection: Selection, progress: Progress = silent
) -> FirstFit:
    """From the history that the config names, or else from what was recorded since the last repair."""
    monitor = config.monitor(name)
    if monitor.history is None:
        repair = training_records.read(database, name, training_records.Declared)
        if repair and not selection.use:
            selection = selection.since(repair.since)
        if monitor.kind == "frames":
            return of_frames(monitor, frames.trusted(database, name), selection, [])
        doubtful = sources.doubtful_spans(database, name)
        source = sources.recorded(database, name)
        if doubtful:
            source.notes.append(f"Left out {len(doubtful)} episodes that nobody has labelled normal.")
        return of_samples(monitor, source, replace(selection, skip=[*selection.skip, *doubtful]), progress)
    if monitor.kind == "frames":
        folder = ImageFolder(monitor.history)
        return of_frames(monitor, folder, selection, folder.notes)
    return of_samples(monitor, sources.from_files(monitor.history, monitor), selection, progress)


def of_samples(
    monitor: Monitor, source: sources.History, selection: Selection, progress: Progress
) -> FirstFit:
    notes = list(source.notes)
    samples = thinned(source.read(selection, progress), notes)
    return FirstFit(monitor, Reference(created=now(), last=int(samples.times.max()), samples=samples), notes)


def of_frames(monitor: Monitor, every: Iterable[Frame], selection: Selection, notes: list[str]) -> FirstFit:
    kept: list[Frame] = []
    stride, size, last = 1, 0, 0
    for number, frame in enumerate(_selected(every, selection)):
        last = max(last, frame.time)
        if number % stride == 0:
            kept.append(frame)
            size += len(frame.body)
        if len(kept) > MOST_FRAMES or size > MOST_FRAME_BYTES:
            kept, stride = kept[::2], 2 * stride
            size = sum(len(frame.body) for frame in kept)
    if not kept:
        raise UserError(
            "it has no history. Name an image folder with `history`, or let `offnominal run` record."
        )
    thinning = [f"Read one frame in {stride}, spread over all of them."] if stride > 1 else []
    return FirstFit(monitor, Reference(created=now(), last=last, frames=kept), [*notes, *thinning])


def _selected(every: Iterable[Frame], selection: Selection) -> Iterator[Frame]:
    return (frame for frame in every if selection.allows(np.array([frame.time]))[0])
