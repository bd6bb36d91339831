"""GeoTrans as a scikit-learn estimator."""

from offnominal_detectors.geotrans import DETECTOR
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.vision.estimator import ImageEstimator


class GeoTrans(GeoTransOptions, ImageEstimator):
    """Finds the wrong part, pose or scene, with a network that learns to name flips, shifts and turns.

    Golan and El-Yaniv, "Deep Anomaly Detection Using Geometric Transformations", NeurIPS 2018.
    The parameters are described in `GeoTransOptions`.

        model = GeoTrans().fit(good_frames)
        scores = model.anomaly_score(frames)
    """

    _detector = DETECTOR
