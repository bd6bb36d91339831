"""Scores with a fitted RaPP, in NumPy alone.

A blended score is √(Σz⁴ + NAP²), over the standardised features z of the views. Fourth powers let one
feature that is far out stand above hundreds that are merely noisy. It reads as a squared number of sigmas.
"""

from copy import copy

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.rapp.features import FeatureExtractor, as_windows, blocks
from offnominal_detectors.rapp.network import pathway

FARTHEST = 1e9
"""Readings are cut off this many standard deviations out, so that scores stay finite, in float32 too."""
DOUBLED_ROUGHNESS = 7.0
"""About how many of its standard deviations roughness rises when Gaussian noise doubles."""
PLAIN_TO_SEE = 8.0
"""A feature so far out drags the network along, which then has no say in the explanation."""
TIE = 0.3
_NOISY_WINDOWS = 512
_NOISE_ROOM = 4.0
"""The network's answer to noise is measured at the centre alone, and elsewhere may be this much more."""


def standardise(features: Floats, usual: Floats, gain: Floats) -> Floats:
    """In place. Only a rise in roughness counts: a sensor that goes quiet is an instrument fault."""
    features -= usual
    features *= gain
    if len(features) > 2:
        # Noise changes by factors, so a rise is taken on a log scale.
        rise = np.maximum(features[-1], 0) / DOUBLED_ROUGHNESS
        np.multiply(np.log1p(rise), DOUBLED_ROUGHNESS, out=features[-1])
    return features


def linear_evidence(squares: Floats) -> Floats:
    evidence: Floats = np.einsum("ijk,ijk->k", squares, squares)
    return evidence


class RappScorer(Scorer):
    def __init__(self, state: State) -> None:
        arrays, settings = state.arrays, state.settings
        self._centre, self._unit, self._relation = arrays["centre"], arrays["unit"], arrays["relation"]
        self._usual, self._gain = arrays["usual"], arrays["gain"]
        self._range, self._reach = arrays["range"], arrays["reach"]
        self._offset, self._projection = arrays["offset"], arrays["projection"]
        self._shape = (settings["steps"], len(self._centre))
        self._extractor = FeatureExtractor(
            settings["steps"], self._centre, self._unit, self._relation, arrays["joint"]
        )
        self._blended = settings["scoring"] == "blend"
        depth = settings["depth"]
        layers = [(arrays[f"weight{index}"], arrays[f"bias{index}"]) for index in range(2 * depth)]
        self._encoder, self._decoder = layers[:depth], layers[depth:]
        self._inputs = layers[0][0].shape[1]

    def score(self, X: Array) -> Floats:
        parts = [self._score_block(block) for block in blocks(self._windows(X))]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])

    def explain(self, X: Array) -> Explanation:
        parts = [self._explain_block(block) for block in blocks(self._windows(X))]
        blame, expected = np.concatenate([np.empty((2, 0, self._shape[1])), *parts], axis=1)
        return Explanation(blame, expected)

    def allowing(self, noise: Floats) -> "RappScorer":
        """Each feature, and the network, gets as much more room as that noise takes in simulated windows."""
        each, lenient = len(self._extractor.spans), copy(self)
        shape = (_NOISY_WINDOWS, self._shape[0] if self._extractor.dynamic else 1, self._shape[1])
        windows = self._centre + noise * np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, shape)
        features = np.concatenate([self._extractor.features(block) for block in blocks(windows)], axis=2)
        room = (features**2).mean(axis=2, keepdims=True)
        # A slow channel keeps its rounding error for many steps, so that no mean takes it out.
        room[: 2 * each] = room[: 2 * each : each].repeat(each, axis=0)
        lenient._gain = self._gain / np.sqrt(1 + room * self._gain**2)

        inputs = (features * lenient._gain).reshape(-1, _NOISY_WINDOWS)[: self._inputs]
        moved = self._projection @ pathway(self._encoder, self._decoder, inputs)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(moved)))
        lenient._projection = (axes / np.sqrt(1 + _NOISE_ROOM * variances.clip(0))).T @ self._projection
        return lenient

    def _windows(self, X: Array) -> Array:
        windows = as_windows(X)
        if windows.shape[1:] != self._shape:
            raise ValueError(
                f"rapp was fitted on (steps, channels) {self._shape}, and got {windows.shape[1:]}"
            )
        return windows if self._extractor.dynamic else windows[:, -1:]

    @np.errstate(over="ignore", invalid="ignore")
    def _score_block(self, windows: Array) -> Floats:
        features = self._features(windows)
        scores = self._total(features, self._network(features)[0])
        # Dead sensors and absurd readings are rare and show in the result, so no pass looks for them.
        if not scores.max() < FARTHEST:
            odd = ~(scores < FARTHEST)
            features, network, _ = self._guarded(windows[odd])
            scores[odd] = self._total(features, network)
        return scores

    def _features(self, windows: Array) -> Floats:
        return standardise(self._extractor.features(windows), self._usual, self._gain)

    def _network(self, features: Floats) -> tuple[Floats, Floats]:
        """The network's scores, and its reconstruction errors."""
        inputs = features.reshape(-1, features.shape[2])[: self._inputs]
        differences = pathway(self._encoder, self._decoder, inputs)
        projected = self._projection @ (differences - self._offset)
        return np.einsum("ij,ij->j", projected, projected), differences[: len(inputs)]

    def _total(self, features: Floats, network: Floats) -> Floats:
        if not self._blended:
            return network
        features *= features
        total: Floats = np.sqrt(linear_evidence(features) + network * network)
        return total

    def _guarded(self, windows: Array) -> tuple[Floats, Floats, Floats]:
        """Figures, network scores and reconstruction errors, for windows that may hold anything."""
        dead: Array = np.asarray(np.isnan(windows).any(axis=1)).T
        farthest = FARTHEST * self._unit
        tame = np.where(dead.T[:, None], self._centre, windows)
        features = self._features(tame.clip(self._centre - farthest, self._centre + farthest, out=tame))
        if dead.any():
            features *= self._kept(dead)
        network, errors = self._network(features)
        if self._blended:
            # Nothing bounds what a network makes of an input with a hole in it, so it sits these out.
            network[dead.any(axis=0)] = 0
        return features, network, errors

    def _kept(self, lost: Array) -> Floats:
        """How much of each feature can still be believed without the `lost` channels, (channels, windows)."""
        kept: Floats = ~lost / (1 + self._doubt(lost))
        return kept

    def _doubt(self, lost: Array) -> Floats:
        """How far each feature may move when the `lost` channels are off by a standard deviation."""
        each = len(self._extractor.spans)
        relation, joint = self._reach @ lost
        doubt = np.zeros((self._extractor.rows, *lost.shape))
        doubt[each : 2 * each] = relation
        doubt[2 * each :] = joint
        doubt *= self._gain
        return doubt

    def _explain_block(self, windows: Array) -> Floats:
        """(2, windows, channels): the blame, and the expected values."""
        features, network, errors = self._guarded(windows)
        channels = self._shape[1]
        alive = ~np.isnan(windows).any(axis=1).T
        by_channel = (errors**2).reshape(-1, channels, len(windows)).sum(axis=0) * alive
        shares = by_channel / np.maximum(by_channel.sum(axis=0), 1e-300)
        evidence = np.square(features**2) * self._blended

        # A fault shows in each feature that leans on its channel. The culprit is the channel whose loss would
        # take most evidence with it, and the others answer only for what would remain.
        levels = self._levels(windows)
        taken = self._taken(evidence, levels)
        linear = evidence.sum(axis=(0, 1))
        # A network spreads a fault over its outputs, so it has a say only where it leads, and a capped one.
        leads = (network**2 > linear) & (evidence.max(axis=(0, 1)) < PLAIN_TO_SEE**4)
        say = leads * linear if self._blended else 1.0
        claims = taken * (1 + self._fit(features) * alive.all(axis=0)) + shares * say
        culprit = np.arange(channels)[:, None] == claims.argmax(axis=0)
        remaining = (evidence * self._kept(culprit) ** 4).sum(axis=0)
        blame = np.sqrt(
            np.where(culprit, taken, remaining) + network**2 * (culprit if self._blended else shares)
        )

        expected = self._from_others(levels[:, -1].T * alive, culprit)
        rebuilt = (
            self._centre[:, None] + self._unit[:, None] * (features[0] - errors[:channels]) / self._gain[0]
        )
        # The network has the better guess only where it sees something wrong that the linear views do not.
        actual, is_subtle = windows[:, -1].T, evidence.max(axis=0) < (PLAIN_TO_SEE / 2) ** 4
        sees_more = np.abs(actual - rebuilt) > np.abs(actual - expected)
        expected = np.where(leads & is_subtle & sees_more, rebuilt, expected)
        return np.stack([blame.T, expected.T.clip(*self._range)])

    def _taken(self, evidence: Floats, levels: Floats) -> Floats:
        """(channels, windows): the evidence that would go with each channel, were it lost.

        It is capped at the channel's own, plus what its own error can add to the others'. Otherwise a sound
        channel on which two faulty ones lean would be blamed for both.
        """
        others = ~np.eye(self._shape[1], dtype=bool)
        doubt = self._doubt(~others)
        gone = np.tensordot(1 - np.square((others / (1 + doubt)) ** 2), evidence, axes=([0, 1], [0, 1]))
        errors = np.abs(levels @ self._relation.T)
        sway = np.square((doubt * others) ** 2).sum(axis=(0, 1))
        caused = (sway * np.maximum(errors[:, -1], errors.mean(axis=1)) ** 4).T
        taken: Floats = np.minimum(gone, evidence.sum(axis=0) + caused)
        return taken

    def _fit(self, features: Floats) -> Floats:
        """(channels, windows), up to TIE: how well an offset in each channel alone fits the features.

        Losing either of two close partners takes the same evidence along. A third channel tells them apart.
        """
        each = len(self._extractor.spans)
        effects = np.vstack([np.diag(self._gain[0, :, 0]), self._gain[each] * self._relation])
        explained = (effects.T @ np.vstack([features[0], features[each]])) ** 2 / (effects**2).sum(axis=0)[
            :, None
        ]
        fit: Floats = TIE * (explained / np.maximum(explained.max(axis=0), 1e-300)) ** 4
        return fit

    def _levels(self, windows: Array) -> Floats:
        """Standardised and bounded, with 0 for a missing reading."""
        levels: Floats = (
            np.nan_to_num(windows - self._centre).clip(-FARTHEST * self._unit, FARTHEST * self._unit)
            / self._unit
        )
        return levels

    def _from_others(self, last: Floats, culprit: Array) -> Floats:
        """What the other channels say that each should read, once the culprit has been put right."""
        levels = last - culprit * (self._relation @ last)
        expected: Floats = self._centre[:, None] + self._unit[:, None] * (levels - self._relation @ levels)
        return expected
