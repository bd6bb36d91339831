"""Fits one monitor from the history that its config points to."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from offnominal_agent.config import Config
from offnominal_agent.core.camera.frame import Frame
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.store import frames
from offnominal_agent.store.database import Database
from offnominal_agent.store.image_folders import ImageFolder
from offnominal_detectors.contract import Progress, silent
from offnominal_training import sources
from offnominal_training.fitting import fit_model
from offnominal_training.frames import fit_frames
from offnominal_training.selection import Selection


def fit_monitor(config: Config, name: str, selection: Selection, progress: Progress = silent) -> Model:
    monitor = config.monitor(name)
    if monitor.kind == "frames":
        return _fit_camera(config, name, selection, progress)
    if monitor.history:
        return _fit(config, name, sources.from_files(monitor.history, monitor), selection, progress)
    with Database(config.data_dir) as database:
        doubtful = sources.doubtful_spans(database, name)
        source = sources.recorded(database, name)
        if doubtful:
            source.notes.append(f"Left out {len(doubtful)} episodes that nobody has labelled normal.")
        return _fit(config, name, source, replace(selection, skip=[*selection.skip, *doubtful]), progress)


def _fit_camera(config: Config, name: str, selection: Selection, progress: Progress) -> Model:
    def selected(history: Iterable[Frame]) -> Iterator[Frame]:
        return (frame for frame in history if selection.allows(np.array([frame.time]))[0])

    monitor = config.monitor(name)
    if monitor.history:
        folder = ImageFolder(monitor.history)
        return fit_frames(monitor, selected(folder), progress, folder.notes)
    with Database(config.data_dir) as database:
        if not frames.count(database, name):
            raise UserError(
                "it has no history. Name an image folder with `history`, or let `offnominal run` record."
            )
        return fit_frames(monitor, selected(frames.trusted(database, name)), progress)


def _fit(
    config: Config, name: str, source: sources.Source, selection: Selection, progress: Progress
) -> Model:
    reading = 0.5 if source.rows > 1_000_000 else 0.05
    history = source.read(selection, lambda share: progress(reading * share))
    return fit_model(
        config.monitor(name), history, lambda share: progress(reading + (1 - reading) * share), source.notes
    )
