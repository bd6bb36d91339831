"""The causal views of a window. Each gives a few features for each channel, from that window alone.

level      the channel, standardised
relation   what is left of it once the other channels' present values have predicted it
joint      what is left of it once its own past, and the others' past and present, have predicted it
roughness  the joint residual's mean absolute deviation, which a lone spike moves little

The first three are summarised by their last value, a short mean and a long mean. For level and relation
the short mean is taken less the long one: a change within the window, which slow drift does not move.
"""

from collections.abc import Iterator

import numpy as np

from offnominal_detectors.contract import Array, Floats

ORDER = 2
"""How many past steps predict the present one."""
BLOCK = 2**16
"""Numbers in the windows that are worked on at once, which keeps them in the processor's cache."""
SLIDING_BLOCK = 300_000
"""The same for windows that share their numbers."""


def spans(steps: int) -> list[int]:
    """How many steps each summary covers. A window too short for the joint view has only its last."""
    longest = steps - ORDER
    return [1, round(longest**0.5), longest] if longest > 2 else [1]


def as_windows(X: Array) -> Array:
    """A vector is a window of one step."""
    return X[:, None] if X.ndim == 2 else X


def slides(windows: Array) -> bool:
    """Whether each window is the one before it, moved on by a step, in the same memory."""
    return bool(windows.strides[0] == windows.strides[1])


def blocks(windows: Array) -> Iterator[Array]:
    size = max(32, (SLIDING_BLOCK if slides(windows) else BLOCK) // (windows.shape[1] * windows.shape[2]))
    return (windows[start : start + size] for start in range(0, len(windows), size))


class FeatureExtractor:
    """`relation` and `joint` give residuals from standardised channels.

    They are (channels, channels), and (channels, (ORDER + 1) · channels) with the oldest step first.
    """

    def __init__(self, steps: int, centre: Floats, unit: Floats, relation: Floats, joint: Floats) -> None:
        self.spans = spans(steps)
        self.dynamic = len(self.spans) > 1
        self.rows = 3 * len(self.spans) + 1 if self.dynamic else 2
        self._centre = centre
        # Dividing by the unit and by each span is folded into the weights, to spare passes over the windows.
        shares = 1 / np.array(self.spans)[:, None, None]
        self._still = np.stack([np.diag(1 / unit), relation / unit])[:, None] * shares
        self._by_lag = (joint / np.tile(unit, ORDER + 1)).T.reshape(ORDER + 1, len(unit), len(unit)).copy()
        self._joint_shares = np.concatenate([shares, 2 * shares[-1:]])

    def features(self, windows: Array) -> Floats:
        """(rows, channels, windows): level, relation and joint at each span, then roughness."""
        count, steps, channels = windows.shape
        # Step s of window i is row s·hop + i. Windows that slide share their rows, and so the work on them.
        if slides(windows):
            hop, rows = 1, np.concatenate([windows[0, :-1], windows[:, -1]])
        else:
            hop, rows = count, windows.swapaxes(0, 1)
        readings = np.subtract(rows, self._centre, order="C").reshape(-1, channels)

        each = len(self.spans)
        features = np.empty((self.rows, channels, count))
        sums = self._sums(_shifted(readings, steps, hop), each)
        if self.dynamic:
            sums[1] -= sums[2] * (self.spans[1] / self.spans[2])
            joint = self._joint(readings, hop).reshape(-1, count, channels).swapaxes(1, 2)
            np.multiply(joint, self._joint_shares, out=features[2 * each :])
        still = features[: 2 * each].reshape(2, each, channels, count)
        np.matmul(self._still, sums.reshape(each, count, channels).swapaxes(1, 2), out=still)
        return features

    def _joint(self, readings: Floats, hop: int) -> Floats:
        """The joint residual's sum over each span, then the sum of its excess over its long mean."""
        lagged = _shifted(readings, ORDER + 1, hop).reshape(ORDER + 1, -1, readings.shape[1])
        residuals = _shifted(np.add.reduce(lagged @ self._by_lag), self.spans[-1], hop)
        sums = self._sums(residuals, len(self.spans) + 1)
        # As much lies above a mean as below it, so that excess is half of the absolute deviation.
        np.add.reduce(np.maximum(residuals, sums[-2] / self.spans[-1]), out=sums[-1])
        sums[-1] -= sums[-2]
        return sums

    def _sums(self, by_step: Floats, rows: int) -> Floats:
        """Its first rows hold the sum over each span."""
        sums = np.empty((rows, by_step.shape[1]))
        sums[0] = by_step[-1]
        for row in range(1, len(self.spans)):
            np.add.reduce(by_step[-self.spans[row] :], out=sums[row])
        return sums


def _shifted(rows: Floats, shifts: int, hop: int) -> Floats:
    """A view of the rows laid end to end, once for each shift, each time starting `hop` rows later."""
    channels = rows.shape[1]
    shape = shifts, (len(rows) - (shifts - 1) * hop) * channels
    return np.ndarray(shape, buffer=rows.data, strides=(8 * hop * channels, 8))
