"""Sorts a camera's frames by product, and fits the detectors and limits of each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.camera_view import conformed
from offnominal_agent.core.frame import FaultyFrame, Frame, mode_of
from offnominal_agent.core.model import ModeModel
from offnominal_agent.core.samples import SECOND
from offnominal_agent.errors import as_user_error
from offnominal_agent.formats.image.pixels import Size, decode, shrunk
from offnominal_agent.kinds.kind import Kind
from offnominal_agent.text import listed
from offnominal_detectors import registry
from offnominal_detectors.contract import ALWAYS_FITTED, Array, Options, Progress
from offnominal_detectors.vision.frames import assign_folds
from offnominal_training.calibration.calibrate import Budget, calibrate, findings, needed
from offnominal_training.calibration.contamination import outside
from offnominal_training.calibration.folds import FrameFolds
from offnominal_training.kinds.frames import resolution
from offnominal_training.kinds.frames.frame_dataset import FrameDataset, collect

MOST_FAULTS = 64
"""Of one product, the latest."""
_VIDEO_BLOCKS = 20
"""Neighbouring frames of a video are nearly the same, so they are held out together."""


@dataclass(slots=True)
class Product:
    history: list[Frame] = field(default_factory=list)
    labelled: list[Frame] = field(default_factory=list)
    """Those that people have called normal."""
    faults: list[Frame] = field(default_factory=list)

    @property
    def normal(self) -> list[Frame]:
        return self.history + self.labelled


@dataclass(frozen=True, slots=True)
class FittedProduct:
    model: ModeModel
    times: Array
    """Of the frames that it learned."""
    notes: list[str]


def by_product(monitor: Monitor, every: Product) -> Mapping[float | None, Product]:
    """Under None are the frames that name none. With no `mode`, all are of product 0."""
    products: defaultdict[float | None, Product] = defaultdict(Product)

    def pick(frame: Frame) -> Product:
        return products[mode_of(frame.mode) if monitor.mode else 0.0]

    for frame in every.history:
        pick(frame).history.append(frame)
    for frame in every.labelled:
        pick(frame).labelled.append(frame)
    for frame in every.faults:
        pick(frame).faults.append(frame)
    return {mode: product for mode, product in products.items() if product.normal}


def fit_product(
    kind: Kind,
    detectors: Mapping[str, Options],
    mode: float,
    product: Product,
    budget: Budget,
    progress: Progress,
) -> FittedProduct:
    """Faulty and repeated frames are left out, and named in the notes. Raises TooFewFrames."""
    monitor = kind.monitor
    with as_user_error():
        sides = {name: registry.find(name).frame_size(options) for name, options in detectors.items()}

    def size_for(sent: Size) -> Size:
        return shrunk(sent, max(resolution.side_for_defects(monitor, sent), *sides.values()))

    dataset = collect(product.history, product.labelled, monitor.roi, size_for)
    side = resolution.side_for_defects(monitor, dataset.sent)
    sized = {name: registry.find(name).at_least(options, side) for name, options in detectors.items()}
    folds = FrameFolds(
        _folds(dataset, is_video=kind.is_continuous), _faults(monitor, dataset, product.faults)
    )
    with as_user_error():
        every = np.arange(len(dataset.pixels))
        fit = calibrate(
            sized, "frames", dataset.pixels, every, budget, progress, device=monitor.device, frames=folds
        )
    model = ModeModel(
        mode=mode,
        members=fit.members,
        limits=fit.limits,
        other_budgets=fit.other_budgets,
        view=dataset.view,
        is_taught=fit.is_taught,
    )
    notes = [*resolution.findings(monitor, dataset, model), *dataset.notes, *fit.notes]
    notes += findings("", fit, budget, SECOND, None)
    if suspects := [name for first, last in fit.suspect for name in dataset.names[first : last + 1]]:
        notes.append(f"These frames do not look normal, and were left out: {listed(suspects)}.")
    highest = listed([dataset.names[at] for at in fit.highest])
    notes.append(f"Check that these, the most unusual that it learned, are good parts: {highest}.")
    return FittedProduct(model, np.array(dataset.times)[outside(every, fit.suspect, 0)], notes)


def _folds(dataset: FrameDataset, *, is_video: bool) -> Array:
    """Labelled frames were picked for their high scores, so they set no limits while others can."""
    is_held = ~dataset.is_labelled
    if is_held.sum() < needed("frames", 1):
        is_held[:] = True
    count = int(is_held.sum())
    blocks = _VIDEO_BLOCKS if is_video else count
    folds = np.full(len(is_held), ALWAYS_FITTED)
    folds[is_held] = assign_folds(blocks)[np.arange(count) * blocks // count]
    return folds


def _faults(monitor: Monitor, dataset: FrameDataset, faults: Sequence[Frame]) -> Array | None:
    """Each picture once, since a copy would vouch for itself when held out."""
    view, decoded = dataset.view, []
    for frame in list({frame.body: frame for frame in faults}.values())[-MOST_FAULTS:]:
        with suppress(FaultyFrame):
            decoded.append(conformed(decode(frame, monitor.roi, view.size), view.shape, view.levels))
    return np.stack(decoded) if decoded else None
