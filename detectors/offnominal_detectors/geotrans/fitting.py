"""Training the classifier, dropping twin transforms, and learning how normal frames score."""

import numpy as np

from offnominal_detectors.contract import Array, Progress, State, silent
from offnominal_detectors.geotrans.dirichlet import fit_dirichlet
from offnominal_detectors.geotrans.networks import NETWORKS
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.geotrans.scorer import GeoTransScorer
from offnominal_detectors.geotrans.training import train
from offnominal_detectors.geotrans.transforms import TRANSFORMS, pixel_sources, scaled, views
from offnominal_detectors.vision.engine import Engine
from offnominal_detectors.vision.frames import planes, split, spread_over

_MOST_STEPS = 2000


def fit(frames: Array, options: GeoTransOptions, engine: Engine, progress: Progress = silent) -> State:
    earlier, last = split(frames)
    side = int(np.clip(max(frames.shape[1:3]), 8, options.size))
    name = options.network
    if name == "auto":
        name = "small" if engine.device == "cpu" else "wide"
    pixels = planes(earlier, side, side)
    sources = pixel_sources(pixels.shape[1], side)
    steps = options.steps or int(np.clip(len(earlier), 100, _MOST_STEPS))
    weights = train(NETWORKS[name], pixels, sources, steps, options.random_state, engine.device, progress)
    network = engine.compile(NETWORKS[name], weights)
    table = engine.put(sources)
    square = (TRANSFORMS, TRANSFORMS)
    logs = engine.apply(
        lambda x: network(views(x, table))[0].reshape(-1, *square), scaled(spread_over(pixels, 500)), square
    )
    weights["alpha"] = fit_dirichlet(logs.mean(0)).astype(np.float32)
    settings = {
        "shape": list(frames.shape[1:]),
        "side": side,
        "network": name,
        "scoring": options.scoring,
        "transforms": list(range(TRANSFORMS)),
    }
    unseen = GeoTransScorer(State(settings, weights), engine).score(last)
    progress(1.0)
    return State(settings, {**weights, "unseen_scores": unseen})
