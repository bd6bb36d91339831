"""Patch memory as a scikit-learn estimator."""

import numpy as np

from offnominal_detectors.contract import Array, Floats, State
from offnominal_detectors.patches import DETECTOR
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.vision.estimator import ImageEstimator
from offnominal_detectors.vision.frames import assign_folds


class PatchMemory(PatchOptions, ImageEstimator):
    """Finds small defects: patches that are unlike any patch of the normal frames.

    After Roth et al., "Towards Total Recall in Industrial Anomaly Detection", CVPR 2022.
    The parameters are described in `PatchOptions`.

        model = PatchMemory().fit(good_frames)
        scores = model.anomaly_score(frames)
        where = model.heat_map(frames)
    """

    _detector = DETECTOR

    def _fit(self, frames: Array) -> tuple[State, Floats]:
        fitted = DETECTOR.fit_in_folds(frames, assign_folds(len(frames)), None, self.get_params())
        return fitted.state, fitted.unseen[~np.isnan(fitted.unseen)]
