"""Fits RaPP: the views, then the autoencoder on them, then the weight of each kind of evidence."""

import numpy as np
from threadpoolctl import threadpool_limits

from offnominal_detectors.contract import Array, Floats, Progress, State
from offnominal_detectors.rapp import scales
from offnominal_detectors.rapp.features import ORDER, FeatureExtractor, as_windows, blocks
from offnominal_detectors.rapp.network import pathway
from offnominal_detectors.rapp.regression import RIDGE, residual_weights
from offnominal_detectors.rapp.scorer import linear_evidence, standardise
from offnominal_detectors.rapp.settings import Settings
from offnominal_detectors.rapp.training import train

MANY_CHANNELS = 100
MOST_INPUTS = 50_000
MOST_READINGS = 2_000_000
"""Inputs times channels."""
WEAK_RELATION = 0.1
"""A relation that leaves more than this share of a channel's variance adds little to the joint view."""
NETWORK_WEIGHT = {"windows": 0.5, "vectors": 2.0}
"""Where the network's upper tail is put, against that of the linear evidence, which for vectors is slight."""
NAP_FLOOR = 1e-4
Arrays = dict[str, Array]


def fit(X: Array, settings: Settings, progress: Progress) -> State:
    # Threads take longer to wake than such small products take.
    with threadpool_limits(1 if X.shape[-1] < MANY_CHANNELS else None):
        return _fit(X, settings, progress)


def _fit(X: Array, settings: Settings, progress: Progress) -> State:
    random = np.random.default_rng(settings.seed)
    windows = _thinned(as_windows(X), random)
    if len(windows) < 2:
        raise ValueError(f"rapp needs at least 2 inputs to fit on, and got {len(windows)}")
    if not np.abs(windows).max() < 1e100:
        raise ValueError("rapp fits only on finite values below 1e100. Leave out the rows that hold others")

    arrays, features, room = _fit_features(windows)
    dynamic = len(features) > 2
    # Residuals are noise that no network can compress. In a blend, its part is the curves among the levels.
    inputs = features.reshape(-1, len(windows)) if dynamic and settings.scoring != "blend" else features[0]
    # The network is shown each input over all the room that it has been given, or NAP would take that back.
    inputs = inputs + room.reshape(-1, 1)[: len(inputs)] * random.standard_normal(inputs.shape)
    weight = NETWORK_WEIGHT["windows" if dynamic else "vectors"]
    tail = weight * np.quantile(linear_evidence(features**2) ** 0.5, 0.99)
    arrays |= _fit_network(inputs, tail, settings, progress)
    progress(1.0)
    return State(
        {"steps": windows.shape[1], "depth": int(settings.depth), "scoring": settings.scoring}, arrays
    )


def _thinned(windows: Array, random: np.random.Generator) -> Array:
    most = min(MOST_INPUTS, MOST_READINGS // windows.shape[2])
    if len(windows) <= most:
        return windows
    thinned: Array = windows[np.sort(random.choice(len(windows), most, replace=False))]
    return thinned


def _fit_features(windows: Array) -> tuple[Arrays, Floats, Floats]:
    """The views' arrays, the standardised features, and each one's room beyond what history showed."""
    count, steps, channels = windows.shape
    last = windows[:, -1].astype(float)
    centre = last.mean(axis=0)
    unit, lacking = scales.units(last)
    recent = (windows[:, -ORDER - 1 :] - centre) / unit
    relation = residual_weights(recent[:, -1], channels)
    joint = np.zeros((channels, (ORDER + 1) * channels))
    if steps > ORDER:
        joint = residual_weights(recent.reshape(count, -1), channels)

    extractor = FeatureExtractor(steps, centre, unit, relation, joint)
    features = np.concatenate([extractor.features(block) for block in blocks(windows)], axis=2)
    usual = features.mean(axis=2, keepdims=True)
    deviations = features - usual

    each = len(extractor.spans)
    by_lag = joint.reshape(channels, ORDER + 1, channels)
    room = np.tile(lacking + RIDGE, (extractor.rows, 1))
    if extractor.dynamic:
        room[:-1] += _drift(deviations[:-1:each], by_lag.sum(axis=1))
    scale = np.sqrt(scales.spread(deviations, steps) ** 2 + room)
    # The least change that a sensor can show, in one reading, is never strange.
    dilution = [*extractor.spans * 3, extractor.spans[-1] / 2][: extractor.rows]
    scale = np.maximum(scale, scales.resolution(last) / unit / 3 / np.array(dilution)[:, None])

    gain = 1 / scale
    weak = deviations[each].var(axis=1) > (WEAK_RELATION if extractor.dynamic else 0.99)
    gain[each : 2 * each, weak] = 0
    # Where a channel is lost, the features that lean on it are off by up to this many times three.
    extent = np.maximum(1, np.abs(recent[:, -1]).max(axis=0) / 3)
    arrays = {
        "centre": centre,
        "unit": unit,
        "range": np.stack([last.min(axis=0), last.max(axis=0)]),
        "relation": relation,
        "joint": joint,
        "usual": usual,
        "gain": gain[:, :, None],
        "reach": np.stack([np.abs(relation), np.abs(by_lag).sum(axis=1)]) * extent,
    }
    return arrays, standardise(features, usual, arrays["gain"]), np.sqrt(room) * gain


def _drift(last_values: Floats, joint: Floats) -> Floats:
    """The variance that drift may add to each summary. `joint` is that view's response to an offset."""
    levels, relations, joints = last_values
    room = scales.drift(levels.T)
    # A residual gets no more room, for its size, than its channel: what drifts together stays related.
    of_joint = np.minimum(joint**2 @ room, room * joints.var(axis=1))
    of_relation = np.maximum(room, scales.drift(relations.T)) * relations.var(axis=1)
    still = np.array([[scales.STILL], [scales.CHANGE], [scales.STILL]])
    return np.concatenate([still * room, still * of_relation, [of_joint] * 3])


def _fit_network(inputs: Floats, tail: float, settings: Settings, progress: Progress) -> Arrays:
    """The layers, and the map from the pathway to a vector whose squared length is the network's score."""
    count = inputs.shape[1]
    # Two of eight blocks, the latest among them, are kept back to weigh the network.
    held = (np.arange(count) * 8 // count % 4 == 3) & (settings.scoring == "blend")
    encoder, decoder = train(inputs[:, ~held], settings, progress)
    differences = pathway(encoder, decoder, inputs)

    offset = np.zeros((len(differences), 1))
    projection = np.eye(len(differences))
    if settings.scoring == "reconstruction":
        projection = projection[: len(inputs)]
    if settings.scoring in ("nap", "blend"):
        offset, projection = _whitening(differences[:, ~held])
    if held.any():
        # An overfitted network errs widely on what it has not seen, and so gets little say.
        unseen = ((projection @ (differences[:, held] - offset)) ** 2).sum(axis=0)
        projection *= np.sqrt(tail / max(np.quantile(unseen, 0.99), 1.0))

    arrays = {"offset": offset, "projection": projection}
    for index, (weights, bias) in enumerate([*encoder, *decoder]):
        arrays |= {f"weight{index}": weights, f"bias{index}": bias}
    return arrays


def _whitening(differences: Floats) -> tuple[Floats, Floats]:
    """NAP's μ and Σ⁻¹Vᵀ. Σ is shrunk, the more so the fewer inputs there are for each dimension."""
    size, count = differences.shape
    mean = differences.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh((differences - mean) @ (differences - mean).T / count)
    floor = NAP_FLOOR + 0.1 * variances.mean() * size / count
    return mean, np.ascontiguousarray((axes / np.sqrt(variances + floor)).T)
