"""GeoTrans, for the wrong part, pose or scene (Golan and El-Yaniv, NeurIPS 2018)."""

from offnominal_detectors.contract import Array, Detector, Options, Progress, Scorer, State, silent
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.geotrans.scorer import GeoTransScorer
from offnominal_detectors.options import read_options
from offnominal_detectors.vision.engine import engine_for
from offnominal_detectors.vision.frames import checked


class GeoTransDetector(Detector):
    inputs = ("frames",)

    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        from offnominal_detectors.geotrans.fitting import fit

        chosen = read_options("geotrans", GeoTransOptions, options)
        return fit(checked(X), chosen, engine_for(chosen.device), progress)

    def load(self, state: State, device: str = "auto") -> Scorer:
        return GeoTransScorer(state, engine_for(device))


DETECTOR = GeoTransDetector()
