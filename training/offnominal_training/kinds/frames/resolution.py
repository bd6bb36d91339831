"""The scale at which a camera's frames are scored, and the size of defect that a model then sees."""

import math
import time
from bisect import bisect_left

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.model import ModeModel
from offnominal_agent.errors import UserError
from offnominal_agent.formats.image.pixels import Size
from offnominal_detectors.contract import Array, Scorer
from offnominal_detectors.ensemble import MaxEnsemble
from offnominal_detectors.vision.frames import LARGEST_SIZE, spread_over
from offnominal_training.kinds.frames.frame_dataset import FrameDataset

DEFECT_PIXELS = 8
"""The smallest defect is scaled to span so many."""
MOST_ENLARGED = 2
DIAMETERS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
SPOTS, SPOTS_TO_FLAG = 10, 9
SPOT_CONTRAST = 0.4
"""As a share of the frame's range of brightness."""
_LEAST_CONTRAST = 24
_MUCH_SHRUNK = 2


def side_for_defects(monitor: Monitor, sent: Size) -> int:
    """The side of a square with the area at which `smallest_defect` shows, or 0 if that is not set."""
    if monitor.smallest_defect is None:
        return 0
    whole = math.sqrt(sent[0] * sent[1])
    side = round(whole * min(DEFECT_PIXELS / monitor.smallest_defect, MOST_ENLARGED))
    if side > LARGEST_SIZE:
        least = math.ceil(DEFECT_PIXELS * whole / LARGEST_SIZE)
        raise UserError(
            f"smallest_defect = {monitor.smallest_defect:g} is too fine for frames of {_shown(sent)} pixels."
            f" Raise it to {least}, or set `roi`, with a monitor for each region if need be."
        )
    return side


def findings(monitor: Monitor, dataset: FrameDataset, fitted: ModeModel) -> list[str]:
    """What the fit report says of the frames' size, their cost, and the defects that show in them."""
    scorer, view, sent = MaxEnsemble(fitted.members, monitor.device), dataset.view, dataset.sent
    frames = spread_over(dataset.pixels, SPOTS)
    wanted = monitor.smallest_defect
    diameters = sorted({*(each for each in DIAMETERS if each <= min(sent) / 2), wanted or DIAMETERS[0]})

    def shows(diameter: float) -> bool:
        scores = scorer.score(planted(frames, diameter * view.size[1] / sent[1]))
        return bool((scores > fitted.limits.review).sum() >= SPOTS_TO_FLAG)

    seen = next(iter(diameters[bisect_left(diameters, True, key=shows) :]), None)
    shrinking = f", shrunk from {_shown(sent)}" * (sent != view.size)
    colours = "colour" if view.shape[2:] else "grey"
    lines = [
        f"Frames are scored at {_shown(view.size)} pixels{shrinking}, in {colours}."
        f" One takes about {_milliseconds(scorer, frames):,.0f} ms here, once decoded.",
        f"It flags planted spots of {seen:g} pixels across, or more. Fainter defects must be larger."
        if seen
        else f"It misses planted spots of up to {diameters[-1]:g} pixels across.",
    ]
    if wanted and (seen is None or seen > wanted):
        lines.append(
            f"Warning: defects of {wanted:g} pixels, your smallest_defect, may pass as normal. Lower that"
            ' setting, narrow `roi`, or give it more good frames. Only detector "patches" sees fine defects.'
        )
    elif not wanted and sent[1] > _MUCH_SHRUNK * view.size[1]:
        lines.append(
            "Warning: finer defects are lost in shrinking, and pass as normal. Set `smallest_defect` to"
            " the width in pixels of the smallest that matters, and fit again."
        )
    return lines


def planted(frames: Array, diameter: float) -> Array:
    """Each with one round spot, dark on a light ground and light on a dark one, at a seeded place."""
    random, spotted = np.random.default_rng(0), []
    rows, columns = np.ogrid[: frames.shape[1], : frames.shape[2]]
    for frame in frames:
        row, column = (random.uniform(0.15, 0.85, 2) * frame.shape[:2]).astype(int)
        # A spot that is smaller than a pixel only tints it.
        cover = (
            np.clip(diameter / 2 + 0.5 - np.hypot(rows - row, columns - column), 0, 1) * min(diameter, 1) ** 2
        )
        contrast = max(SPOT_CONTRAST * int(np.ptp(frame)), _LEAST_CONTRAST)
        ground = frame[cover > 0].mean(axis=0)
        colour = ground + (-contrast if ground.mean() > 127 else contrast)
        cover = cover[..., None] if frame.ndim == 3 else cover
        spotted.append(np.rint(frame + cover * (colour - frame)).clip(0, 255).astype(np.uint8))
    return np.stack(spotted)


def _milliseconds(scorer: Scorer, frames: Array) -> float:
    """The quickest of three, since the first may set a GPU up."""
    seconds = []
    for frame in frames[:3]:
        began = time.perf_counter()
        scorer.score(frame[None])
        seconds.append(time.perf_counter() - began)
    return max(1000 * min(seconds), 1)


def _shown(size: Size) -> str:
    return f"{size[1]} x {size[0]}"
