"""Fits, scores and injects defects for a camera."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from offnominal_agent.config import Monitor
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.model import Model
from offnominal_detectors.contract import Progress
from offnominal_training.calibration.calibrate import FRAMES_HELD_OUT
from offnominal_training.data.segments import Segment
from offnominal_training.kinds.frames import fit_frames, score_frames
from offnominal_training.retrain.dataset import Predictor, Trials

SIDES = (0.05, 0.1, 0.2)
"""Of an injected blot, as a share of the frame's."""
TRIALS = 24


@dataclass(frozen=True, slots=True)
class Camera:
    monitor: Monitor

    def under(self, monitor: Monitor) -> "Camera":
        return Camera(monitor)

    def fit(
        self, history: list[Segment], labelled_episodes: list[Segment], notes: list[str], progress: Progress
    ) -> Model:
        # The last frames only set the limits. So lessons go first, and each history gives its latest.
        fitted = [frame for labelled_episode in labelled_episodes for frame in labelled_episode.frames]
        held = []
        for segment in history:
            cut = round(len(segment) * (1 - FRAMES_HELD_OUT))
            fitted += segment.frames[:cut]
            held += segment.frames[cut:]
        return fit_frames(self.monitor, fitted + held, progress, notes)

    def predictor(self, model: Model) -> Predictor:
        return lambda segment: score_frames(self.monitor, model, segment.frames).verdicts

    def trials(self, normal: Segment, reference_model: Model) -> Trials | None:
        sound = normal.take(np.arange(len(normal))[-TRIALS:])
        sound = sound.where(self.predictor(reference_model)(sound) > 0)
        if len(sound) < len(SIDES):
            return None
        random = np.random.default_rng(0)
        clean = sound.take(np.resize(np.arange(len(sound)), TRIALS))
        sides = np.resize(SIDES, TRIALS)
        faulty = [self._blotted(frame, side, random) for frame, side in zip(clean.frames, sides, strict=True)]
        return Trials(clean, Segment.of_frames(faulty), sides > SIDES[0])

    def wear(self, reference: Segment, history: Segment, reference_model: Model) -> None:
        return None

    def _blotted(self, frame: Frame, side: float, random: np.random.Generator) -> Frame:
        """With a dark square on a light ground, or a light one on a dark ground, in the watched region."""
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(frame.body)))
        pixels = np.array(image if image.mode in ("L", "I;16") else image.convert("RGB"))
        left, top, width, height = self.monitor.roi or (0, 0, *image.size)
        x, y = (np.array([left, top]) + random.uniform(0.1, 0.9 - side, 2) * (width, height)).astype(int)
        blot = pixels[y : y + max(int(side * height), 1), x : x + max(int(side * width), 1)]
        darkest, lightest = int(pixels.min()), int(pixels.max())
        blot[:] = darkest if 2 * blot.mean() > darkest + lightest else lightest
        encoded = io.BytesIO()
        Image.fromarray(pixels).save(encoded, "PNG", compress_level=1)
        return Frame(encoded.getvalue(), frame.time)
