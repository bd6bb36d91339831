"""GeoTrans, for the wrong part, pose or scene (Golan and El-Yaniv, NeurIPS 2018)."""

from offnominal_detectors.contract import Array, Detector, Options, Progress, Scorer, State, silent
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.geotrans.scorer import GeoTransScorer, network_of
from offnominal_detectors.options import read_options
from offnominal_detectors.vision.engine import GRAPH, engine_for
from offnominal_detectors.vision.frames import to_fit, warmed_up


class GeoTransDetector(Detector):
    inputs = ("frames",)

    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        return fitted(to_fit(X), options, progress)

    def load(self, state: State, device: str = "auto") -> Scorer:
        engine = engine_for(device)
        return warmed_up(GeoTransScorer(state, engine), state.settings["shape"], engine.device)


def fitted(frames: Array, options: Options, progress: Progress = silent) -> State:
    from offnominal_detectors.geotrans.fitting import fit
    from offnominal_detectors.vision.modules import exported

    chosen = read_options("geotrans", GeoTransOptions, options)
    state = fit(frames, chosen, engine_for(chosen.device), progress)
    return State(state.settings, state.arrays | {GRAPH: exported(network_of(state.settings))})


DETECTOR = GeoTransDetector()
