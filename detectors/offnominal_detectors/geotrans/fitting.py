"""Training the classifier, dropping twin transforms, and learning how normal frames score."""

import numpy as np

from offnominal_detectors.contract import Array, Progress, State, silent
from offnominal_detectors.geotrans.networks import NETWORKS
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.geotrans.pruning import distinct_transforms
from offnominal_detectors.geotrans.scorer import SCORE_PREFIX, Classifier, GeoTransScorer
from offnominal_detectors.geotrans.scores import SCORINGS
from offnominal_detectors.geotrans.training import train
from offnominal_detectors.geotrans.transforms import TRANSFORMS
from offnominal_detectors.vision.engine import Engine
from offnominal_detectors.vision.frames import planes, split, spread_over

_FEWEST_STEPS = 100
_MOST_STEPS = 1600
_FRAMES_FOR_SCORING = 2000
_TRAINING_SHARE = 0.8


def fit(frames: Array, options: GeoTransOptions, engine: Engine, progress: Progress = silent) -> State:
    earlier, last = split(frames)
    side = int(np.clip(max(frames.shape[1:3]), 8, options.size))
    steps = options.steps or int(np.clip(len(earlier), _FEWEST_STEPS, _MOST_STEPS))
    network = options.network
    if network == "auto":
        network = "small" if engine.device == "cpu" else "wide"
    arrays = train(
        NETWORKS[network],
        planes(earlier, side, side),
        steps,
        options.random_state,
        engine.device,
        lambda share: progress(_TRAINING_SHARE * share),
    )
    settings = {
        "shape": list(frames.shape[1:]),
        "side": side,
        "network": network,
        "scoring": options.scoring,
        "transforms": list(range(TRANSFORMS)),
    }
    if options.prune:
        settings["transforms"] = distinct_transforms(Classifier(State(settings, arrays), engine).logits(last))
    logits = Classifier(State(settings, arrays), engine).logits(spread_over(earlier, _FRAMES_FOR_SCORING))
    for name, array in SCORINGS[options.scoring].fit(logits).items():
        arrays[SCORE_PREFIX + name] = np.ascontiguousarray(array, np.float32)
    arrays["unseen_scores"] = GeoTransScorer(State(settings, arrays), engine).score(last)
    progress(1.0)
    return State(settings, arrays)
