"""From scores to verdicts."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from offnominal_detectors.contract import Floats

Codes = NDArray[np.uint8]


class Verdict(IntEnum):
    UNKNOWN = 0
    NORMAL = 1
    REVIEW = 2
    ANOMALY = 3


class Reason(IntEnum):
    """Why a step's verdict is UNKNOWN."""

    NONE = 0
    NO_MODEL = 1
    WARMING_UP = 2
    MACHINE_OFF = 3
    SETTLING = 4
    UNKNOWN_MODE = 5
    BAD_INPUT = 6
    DETECTOR_FAILED = 7
    UNKNOWN_CONDITIONS = 8
    WAITING = 9


VERDICT_NAMES = tuple(verdict.name.lower() for verdict in Verdict)
REASON_NAMES = tuple(reason.name.lower() if reason else "" for reason in Reason)


@dataclass(frozen=True, slots=True)
class Limits:
    """The two boundaries of the reject region, on the detector's score."""

    review: float
    alarm: float

    def folded(self, reject: str) -> "Limits":
        """With the reject region given to "normal" or to "anomaly"; "review" keeps it."""
        review = self.alarm if reject == "normal" else self.review
        alarm = self.review if reject == "anomaly" else self.alarm
        return Limits(review, alarm)

    def verdicts(self, scores: Floats) -> Codes:
        # Each boundary passed is one grade up. NaN passes none, so it stays UNKNOWN.
        boundaries = np.array([-np.inf, self.review, self.alarm])
        grades: Codes = (scores > boundaries[:, None]).sum(axis=0, dtype=np.uint8)
        return grades
