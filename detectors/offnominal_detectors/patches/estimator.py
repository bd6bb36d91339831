"""Patch memory as a scikit-learn estimator."""

from offnominal_detectors.patches import DETECTOR
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.vision.estimator import ImageEstimator


class PatchMemory(PatchOptions, ImageEstimator):
    """Finds small defects: patches that are unlike any patch of the normal frames.

    After Roth et al., "Towards Total Recall in Industrial Anomaly Detection", CVPR 2022.
    The parameters are described in `PatchOptions`.

        model = PatchMemory().fit(good_frames)
        scores = model.anomaly_score(frames)
        where = model.heat_map(frames)
    """

    _detector = DETECTOR
