"""The causal views of a window. Each gives a few figures for each channel, from that window alone.

level      the channel, standardised
relation   what is left of it once the other channels' present values have predicted it
joint      what is left of it once its own past, and the others' past and present, have predicted it
roughness  the joint residual's mean absolute deviation, which a lone spike moves little

The first three are summarised by their last value, a short mean and a long mean. For level and relation
the short mean is taken less the long one: a change within the window, which slow drift does not move.
Arrays here hold the windows on their last axis, so that every step runs along contiguous memory.
"""

from collections.abc import Iterator

import numpy as np

from offnominal_detectors.contract import Array, Floats

ORDER = 2
"""How many past steps predict the present one."""
BLOCK = 2**16
"""Numbers in the windows that are worked on at once, which keeps them in the processor's cache."""


def spans(steps: int) -> list[int]:
    """How many steps each summary covers. A window too short for the joint view has only its last."""
    longest = steps - ORDER
    return [1, round(longest**0.5), longest] if longest > 2 else [1]


def as_windows(X: Array) -> Array:
    """A vector is a window of one step."""
    return X[:, None] if X.ndim == 2 else X


def blocks(windows: Array) -> Iterator[Array]:
    size = max(32, BLOCK // (windows.shape[1] * windows.shape[2]))
    return (windows[start : start + size] for start in range(0, len(windows), size))


class Views:
    """`relation` and `joint` give residuals from standardised channels.

    They are (channels, channels), and (channels, (ORDER + 1) · channels) with the oldest step first.
    """

    def __init__(self, steps: int, centre: Floats, unit: Floats, relation: Floats, joint: Floats) -> None:
        self.spans = spans(steps)
        self.dynamic = len(self.spans) > 1
        self.rows = 3 * len(self.spans) + 1 if self.dynamic else 2
        self._centre = centre[:, None]
        # Dividing by the unit is folded into the weights, to spare a pass over the windows.
        self._still = np.stack([np.diag(1 / unit), relation / unit])[:, None]
        self._joint = joint / np.tile(unit, ORDER + 1)
        self._means = np.array([(np.arange(steps) >= steps - span) / span for span in self.spans])
        self._joint_means = self._means[:, ORDER:].copy()
        if self.dynamic:
            self._means[1] -= self._means[2]

    def centred(self, windows: Array) -> Floats:
        """(steps, channels, windows), from (windows, steps, channels)."""
        centred: Floats = np.subtract(windows.transpose(1, 2, 0), self._centre, order="C")
        return centred

    def figures(self, centred: Floats) -> Floats:
        """(rows, channels, windows): level, relation and joint at each span, then roughness."""
        steps, channels, count = centred.shape
        each = len(self.spans)
        figures = np.empty((self.rows, channels, count))
        means = (self._means @ centred.reshape(steps, -1)).reshape(each, channels, count)
        np.matmul(self._still, means, out=figures[: 2 * each].reshape(2, each, channels, count))
        if not self.dynamic:
            return figures

        # A step and the ORDER before it form one contiguous matrix, so this view copies nothing.
        shape = (steps - ORDER, (ORDER + 1) * channels, count)
        lagged = np.ndarray(shape, buffer=centred.data, strides=(8 * channels * count, 8 * count, 8))
        residuals = (self._joint @ lagged).reshape(steps - ORDER, -1)
        flat = figures.reshape(self.rows, -1)
        np.matmul(self._joint_means, residuals, out=flat[2 * each : -1])
        residuals -= flat[-2]
        np.matmul(self._joint_means[-1], np.abs(residuals, out=residuals), out=flat[-1])
        return figures
