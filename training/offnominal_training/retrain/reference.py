"""The fixed reference period: how it is read, and the first model that is fitted on it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from offnominal_agent.config import Config, Duration, Monitor
from offnominal_agent.core.camera.frame import Frame
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.store import facts, frames, history
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database
from offnominal_agent.store.image_folders import ImageFolder
from offnominal_agent.store.tables import parse_time
from offnominal_detectors.contract import Progress, silent
from offnominal_training import sources
from offnominal_training.fitting import fit_model
from offnominal_training.frames import fit_frames
from offnominal_training.retrain import keepsakes
from offnominal_training.retrain.keepsakes import Reference
from offnominal_training.selection import Selection
from offnominal_training.thinning import thinned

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
        keepsakes.save(bundles, self.reference)
        bundles.activate(model.version)
        return model


def first_fit(
    config: Config, database: Database, name: str, selection: Selection, progress: Progress = silent
) -> FirstFit:
    """From the history that the config names, or else from what was recorded since the last repair."""
    monitor = config.monitor(name)
    if monitor.history is None:
        repair = facts.read(database, name, facts.Declared)
        if repair and not selection.use:
            selection = selection.since(repair.since)
        if monitor.kind == "frames":
            return _of_frames(monitor, frames.trusted(database, name), selection, [])
        doubtful = sources.doubtful_spans(database, name)
        source = sources.recorded(database, name)
        if doubtful:
            source.notes.append(f"Left out {len(doubtful)} episodes that nobody has labelled normal.")
        return _of_samples(monitor, source, replace(selection, skip=[*selection.skip, *doubtful]), progress)
    if monitor.kind == "frames":
        folder = ImageFolder(monitor.history)
        return _of_frames(monitor, folder, selection, folder.notes)
    return _of_samples(monitor, sources.from_files(monitor.history, monitor), selection, progress)


def declare(
    config: Config, monitor: str, since: str | None, length: str, who: str, note: str
) -> dict[str, facts.Declared]:
    """By asset. Without `since`, a period begins with the next sample, whatever the source's clock says."""
    try:
        span = Duration.parse(length).micros
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    start = parse_time(since, config.monitor(monitor)) if since else None
    repairs = {}
    with Database(config.data_dir) as database, database.writing():
        for name in sources.targets(config, database, (monitor,), every_asset=True):
            latest = sources.last_recorded(database, name)
            if latest is None:
                raise UserError(f"{name} has recorded nothing. Fit it instead: offnominal-train fit {name}")
            first = latest + 1 if start is None else start
            repairs[name] = facts.Declared(at=now(), since=first, until=first + span, who=who, note=note)
            facts.write(database, name, repairs[name])
    return repairs


def declared(config: Config, database: Database, name: str, repair: facts.Declared) -> Reference | None:
    """What has been recorded of a declared period. The old model's alarms say nothing about it."""
    monitor, latest = config.monitor(name), sources.last_recorded(database, name)
    if latest is None or latest < repair.since:
        return None
    selection = Selection(
        [(repair.since, repair.until)], sources.doubtful_spans(database, name, labelled=True)
    )
    if monitor.kind == "frames":
        taken = _of_frames(monitor, sources.recorded_frames(database, name), selection, [])
    else:
        source = sources.Source(1, history.read(database, name, selection.use))
        taken = _of_samples(monitor, source, selection, silent)
    return structs.replace(taken.reference, created=repair.at, declared=True, growing=latest < repair.until)


def _of_samples(
    monitor: Monitor, source: sources.Source, selection: Selection, progress: Progress
) -> FirstFit:
    samples, read = thinned(source.read(selection, progress))
    if samples is None:
        raise UserError("there is no history to learn from.")
    notes = list(source.notes)
    if len(samples) < read:
        notes.append(f"Learned from {len(samples):,} of {read:,} rows, in blocks spread over all of them.")
    return FirstFit(monitor, Reference(created=now(), last=int(samples.times.max()), samples=samples), notes)


def _of_frames(monitor: Monitor, every: Iterable[Frame], selection: Selection, notes: list[str]) -> FirstFit:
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
