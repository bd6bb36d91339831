"""Made-up defects in real normal frames. They are seeded, so that every model meets the same ones."""

import io

import numpy as np
from PIL import Image, ImageOps

from offnominal_agent.core.frame import Frame
from offnominal_agent.formats.image.pixels import Roi
from offnominal_training.data.segments import Segment
from offnominal_training.kinds.trainer import Predictor, Trials

SIDES = (0.05, 0.1, 0.2)
"""Of an injected blot, as a share of the frame's."""
TRIALS = 24


def defects(normal: Segment, reference_model: Predictor, roi: Roi | None) -> Trials | None:
    sound = normal.take(np.arange(len(normal))[-TRIALS:])
    sound = sound.where(reference_model(sound) > 0)
    if len(sound) < len(SIDES):
        return None
    random = np.random.default_rng(0)
    clean = sound.take(np.resize(np.arange(len(sound)), TRIALS))
    sides = np.resize(SIDES, TRIALS)
    faulty = [_blotted(roi, frame, side, random) for frame, side in zip(clean.frames, sides, strict=True)]
    return Trials(clean, Segment.of_frames(faulty), sides > SIDES[0])


def _blotted(roi: Roi | None, frame: Frame, side: float, random: np.random.Generator) -> Frame:
    """With a dark square on a light ground, or a light one on a dark ground, in the watched region."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(frame.body)))
    pixels = np.array(image if image.mode in ("L", "I;16") else image.convert("RGB"))
    left, top, width, height = roi or (0, 0, *image.size)
    x, y = (np.array([left, top]) + random.uniform(0.1, 0.9 - side, 2) * (width, height)).astype(int)
    blot = pixels[y : y + max(int(side * height), 1), x : x + max(int(side * width), 1)]
    darkest, lightest = int(pixels.min()), int(pixels.max())
    blot[:] = darkest if 2 * blot.mean() > darkest + lightest else lightest
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG", compress_level=1)
    return Frame(encoded.getvalue(), frame.time, mode=frame.mode)
