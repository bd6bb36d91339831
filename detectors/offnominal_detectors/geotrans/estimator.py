"""GeoTrans as a scikit-learn estimator."""

import numpy as np

from offnominal_detectors.contract import Array, Floats, State
from offnominal_detectors.geotrans import DETECTOR, fitted
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.vision.estimator import ImageEstimator
from offnominal_detectors.vision.frames import spread_over

_MOST_HELD_OUT = 500


class GeoTrans(GeoTransOptions, ImageEstimator):
    """Finds the wrong part, pose or scene, with a network that learns to name flips, shifts and turns.

    Golan and El-Yaniv, "Deep Anomaly Detection Using Geometric Transformations", NeurIPS 2018.
    The parameters are described in `GeoTransOptions`.

        model = GeoTrans().fit(good_frames)
        scores = model.anomaly_score(frames)
    """

    _detector = DETECTOR

    def _fit(self, frames: Array) -> tuple[State, Floats]:
        """A tenth of the frames, spread over all of them, is kept from the network."""
        held = spread_over(np.arange(len(frames)), int(np.clip(len(frames) // 10, 2, _MOST_HELD_OUT)))
        state = fitted(np.delete(frames, held, 0), self.get_params())
        return state, DETECTOR.load(state, self.device).score(frames[held])
