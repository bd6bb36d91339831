"""A camera's model, ready to score, and what is found out about each frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.frame import CameraFault, Frame
from offnominal_agent.core.limits import Codes, Reason, Verdict
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import Times
from offnominal_agent.core.scoring import rounded
from offnominal_agent.kinds.frames.pictures import difference
from offnominal_detectors.contract import Array, Floats
from offnominal_detectors.ensemble import MaxEnsemble


@dataclass(slots=True)
class Inspection:
    frame: Frame
    pixels: Array | None = None
    """As scored. None where the frame does not decode."""
    fault: CameraFault | None = None
    repeat: bool = False
    """It is the same picture as the frame before."""
    score: float = np.nan
    verdict: Verdict = Verdict.UNKNOWN
    reason: Reason = Reason.NONE
    failure: str | None = None
    """What the detector raised."""
    heat: Array | None = None


def columns(inspections: Sequence[Inspection]) -> tuple[Times, Floats, Codes, Codes]:
    """Times, scores, verdicts and reasons."""
    return (
        np.array([each.frame.time for each in inspections], np.int64),
        np.array([each.score for each in inspections], np.float64),
        np.array([each.verdict for each in inspections], np.uint8),
        np.array([each.reason for each in inspections], np.uint8),
    )


class FrameJudge:
    def __init__(self, monitor: Monitor, model: Model) -> None:
        if model.view is None:
            raise ValueError("it was not fitted on frames")
        self.model, self.view = model, model.view
        self.limits = model.mode_models[0].limits.folded(monitor.reject)
        self._panel = MaxEnsemble(model.mode_models[0].members, monitor.device)

    def score(self, inspections: Sequence[Inspection]) -> None:
        """Fills in their scores and verdicts."""
        scores = rounded(self._panel.score(_stacked(inspections)))
        if np.isnan(scores).any():
            raise ValueError("it gave a score that is not a number")
        for each, score, verdict in zip(inspections, scores, self.limits.verdicts(scores), strict=True):
            each.score, each.verdict = float(score), Verdict(verdict)

    def explain(self, inspections: Sequence[Inspection]) -> None:
        """Fills in their heat maps, if a detector makes any."""
        frames = _stacked(inspections)
        told = self._panel.explain(frames)
        if told is None:
            return
        if told.blame.shape != frames.shape[:3] or not np.isfinite(told.blame).all():
            raise ValueError("its heat maps are not finite arrays of the frames' size")
        for each, heat in zip(inspections, told.blame, strict=True):
            each.heat = heat

    def heat(self, inspection: Inspection) -> Array:
        if inspection.heat is not None:
            return inspection.heat
        return difference(_stacked([inspection])[0], self.view.normal.tobytes())


def _stacked(inspections: Sequence[Inspection]) -> Array:
    return np.stack([each.pixels for each in inspections if each.pixels is not None])
