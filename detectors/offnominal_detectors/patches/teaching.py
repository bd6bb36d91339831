"""Joining the views' scores, and learning from defects that people have labelled.

The worst patches of labelled frames are remembered, and a second score rewards likeness to them. That helps
where defects look alike, as cracks do, and harms where they look much like a normal patch. So it is kept only
if it lifts the labelled frames further above the normal ones, when each is scored without its own patches.
"""

from dataclasses import dataclass, field

import numpy as np

from offnominal_detectors.contract import Array, Floats
from offnominal_detectors.patches.coreset import Memory
from offnominal_detectors.patches.scores import TOWARDS_FAULTS, combined, spread
from offnominal_detectors.patches.views import View
from offnominal_detectors.vision.engine import Engine
from offnominal_detectors.vision.frames import mean_of_highest

_PATCHES_OF_A_FAULT = 8
_LEAST_GAIN = 0.12
"""In the logarithm of a frame's height above normal."""
_LEAST_STANDARD_ERRORS = 2.5


@dataclass(frozen=True, slots=True)
class FaultScores:
    """What one view makes of the labelled frames."""

    patches: Array
    normal: Floats
    """The second score of each normal frame."""
    faulty: Floats
    """(frames, 2): both scores of each labelled one."""


@dataclass(frozen=True, slots=True)
class Joined:
    scores: Floats
    """Of the normal frames. These three are as `combined` takes them."""
    weights: Floats
    offsets: Floats
    faults: list[Array] = field(default_factory=list)
    """For each view, the patches to remember."""
    notes: list[str] = field(default_factory=list)


def mean_of_worst(by_patch: Array, view: View) -> Floats:
    return mean_of_highest(by_patch, view.worst).astype(np.float64)


def score_faults(
    engine: Engine, view: View, normal: tuple[Array, Array], faulty: tuple[Array, Array]
) -> FaultScores:
    """Each pair is some frames' patches, and their distances to a memory that lacks those frames."""
    patches, distances = faulty
    worst = np.take_along_axis(patches, distances.argsort(1)[:, -_PATCHES_OF_A_FAULT:, None], 1)

    def taught(known: Array, frames: Array, to_normal: Array) -> Floats:
        to_faults = Memory(engine, engine.put(np.concatenate(known))).frame_by_frame(frames)
        return mean_of_worst(to_normal - TOWARDS_FAULTS * to_faults, view)

    alone = [
        taught(np.delete(worst, own, 0), patches[own, None], distances[own, None])
        for own in range(len(worst))
    ]
    both = np.stack([mean_of_worst(distances, view), np.concatenate(alone)], 1)
    return FaultScores(np.concatenate(worst), taught(worst, *normal), both)


def join(scores: Floats, shares: Floats, by_view: list[FaultScores]) -> Joined:
    """`scores` are (frames, views), of unseen normal frames. A typical one comes out at about 1."""
    typical = np.maximum(np.median(scores, axis=0), 1e-3)
    weights = shares / spread(scores, typical)
    weights /= weights @ typical
    plain = Joined(scores[..., None], weights[:, None], np.zeros(1))
    if not by_view:
        return plain

    first, second = scores @ weights, np.stack([each.normal for each in by_view], 1)
    second_weights = shares / spread(second, typical)
    # The second score is given the centre and spread of the first.
    second_weights *= spread(first, 1) / spread(second @ second_weights, second_weights @ typical)
    middle = float(np.median(first))
    offsets = np.array([0, middle - np.median(second @ second_weights)])
    both, both_weights = np.stack([scores, second], 2), np.stack([weights, second_weights], 1)

    faulty = np.stack([each.faulty for each in by_view], 1)
    before = _height(faulty[..., 0] @ weights, first, middle)
    after = _height(combined(faulty, both_weights, offsets), combined(both, both_weights, offsets), middle)
    gains, labelled = after - before, f"{len(faulty)} frames labelled as faults"
    if gains.mean() < max(_LEAST_GAIN, _LEAST_STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5):
        note = f"The {labelled} are not used: learning some of them did not clearly help to find the others."
        return Joined(plain.scores, plain.weights, plain.offsets, notes=[note])
    note = (
        f"Learned from {labelled}. Each stands about {np.expm1(gains.mean()):.0%} further above normal"
        " once the others are learned."
    )
    return Joined(both, both_weights, offsets, [each.patches for each in by_view], [note])


def _height(faulty: Floats, normal: Floats, typical: float) -> Floats:
    """How far above typical each lies, against the highest tenth of normal frames, which set the limits."""
    highest = np.sort(normal)[-max(len(normal) // 10, 3) :].mean()
    heights: Floats = np.log1p(
        np.maximum((faulty - typical) / max(highest - typical, spread(normal, 1) / 2), 0)
    )
    return heights
