"""What is found out about each frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offnominal_agent.core.camera_view import CameraView
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.frame import CameraFault, Frame
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.kinds.kind import Outcome
from offnominal_detectors.contract import Array


@dataclass(slots=True)
class Inspection:
    frame: Frame
    pixels: Array | None = None
    """As scored. None where the frame does not decode."""
    fault: CameraFault | None = None
    mode: float = 0.0
    view: CameraView | None = None
    """These two are of the mode model that judges it."""
    repeat: bool = False
    """It is the same picture as the frame before."""
    score: float = np.nan
    verdict: Verdict = Verdict.UNKNOWN
    reason: Reason = Reason.NONE
    failure: str | None = None
    """What the detector raised."""
    heat: Array | None = None


def outcome_of(inspections: Sequence[Inspection], episodes: list[Episode]) -> Outcome:
    return Outcome(
        np.array([each.frame.time for each in inspections], np.int64),
        np.array([each.score for each in inspections], np.float64),
        np.array([each.verdict for each in inspections], np.uint8),
        np.array([each.reason for each in inspections], np.uint8),
        episodes,
        next((each.failure for each in inspections if each.failure), None),
    )
