"""How far the channels drifted in the reference period, and which of them now lie beyond that.

Each channel has two figures: its level, and its residual once the other channels have predicted it. An offset
in one channel moves its own two figures, and the residuals of those that lean on it. So the channels that
have changed are the few whose offsets, taken together, bring every figure back within its limit.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from offnominal_agent.core.adaptation.hours import padded_median
from offnominal_detectors.contract import Array, Floats

DRIFT_HOURS = 72
"""Figures are held to their limits as medians over so many hours."""
OFFSET_HOURS = 12
_MOST_AT_ONCE = 12


class DriftModel(Struct, frozen=True, kw_only=True):
    """Deviations are readings less their mode's centre and less the effect of any conditions."""

    modes: Array
    centres: Array
    """(modes, channels)."""
    relation: Array
    """(channels, channels): from deviations to residuals, each in its channel's own units."""
    noise: Array
    """The standard deviation of each residual, from step to step."""
    middle: Array
    limit: Array
    """(2, channels), for levels and residuals: where the medians lay, and how far they may stray."""
    swing: Array
    """Like `limit`, for medians over OFFSET_HOURS, in which the time of day still shows."""
    trend: Array
    """How far each channel moved in a day, steadily, through the reference period."""
    alarming_days: int
    """Of any 14, so many with high peaks, or so many lone spikes, pass the budget. With 0, none do."""

    def deviations(self, readings: Floats, modes: Floats) -> Floats:
        centres = self.centres if len(self.modes) == 1 else self.centres[self.modes.searchsorted(modes)]
        deviations: Floats = readings - centres
        return deviations

    def residuals(self, deviations: Floats) -> Floats:
        residuals: Floats = np.where(np.isnan(deviations), 0, deviations) @ self.relation.T
        return residuals

    def figures(self, deviations: Floats) -> Floats:
        """(rows, 2 · channels), each as a share of its limit."""
        both = np.hstack([np.where(np.isnan(deviations), 0, deviations), self.residuals(deviations)])
        figures: Floats = (both - self.middle.ravel()) / self.limit.ravel()
        return figures

    def least_change(self, channels: list[int]) -> Floats:
        """The offset of each that takes a figure to its limit. It is more for those that move together."""
        effects = self._effects(channels)
        spread = np.sqrt(np.diag(np.linalg.inv(effects.T @ effects)))
        least: Floats = np.maximum(self.limit[:, channels].min(axis=0), spread)
        return least

    def offsets(self, figures: Floats, channels: list[int]) -> Floats:
        """(rows, len(channels)): the offsets of these channels that best account for the figures."""
        effects = self._effects(channels)
        offsets: Floats = figures @ np.linalg.solve(effects.T @ effects, effects.T).T
        return offsets

    def filled(self, deviations: Floats) -> Floats:
        """With each NaN replaced by what the other channels imply."""
        lacking, filled = np.isnan(deviations), np.nan_to_num(deviations)
        for pattern in np.unique(lacking[lacking.any(axis=1)], axis=0):
            rows, channels = np.flatnonzero((lacking == pattern).all(axis=1)), np.flatnonzero(pattern)
            filled[np.ix_(rows, channels)] = -self.offsets(self.figures(filled[rows]), channels.tolist())
        return filled

    def culprits(self, figures: Floats, known: list[int]) -> list[int]:
        """The channels, besides those `known` to have changed, that one row of figures needs."""
        chosen = list(known)
        for _ in range(_MOST_AT_ONCE):
            left = figures - self._effects(chosen) @ self.offsets(figures, chosen) if chosen else figures
            # A figure within its limit needs no culprit, but it can speak against one.
            is_beyond = np.abs(left).reshape(2, -1).max(axis=0) > 1
            is_beyond[chosen] = False
            if not is_beyond.any():
                break
            suspects = np.flatnonzero(is_beyond | (self.relation[is_beyond] != 0).any(axis=0))
            suspects = np.setdiff1d(suspects, chosen).tolist()
            effects = self._effects(suspects)
            chosen.append(suspects[int(((left @ effects) ** 2 / (effects**2).sum(axis=0)).argmax())])
        return chosen[len(known) :]

    def needed_offsets(self, levels: Floats) -> Floats:
        """The offsets of the few channels that account for these latest hours, and 0 for the others.

        A channel's own median follows the load, and so would break its relations. These do not.
        """
        offsets, levels = np.zeros(len(self.noise)), levels.astype(float)
        for model, hours in ((self, DRIFT_HOURS), (replace(self, limit=self.swing), OFFSET_HOURS)):
            figures = model.figures(levels[-hours:] - offsets)
            lasting = padded_median(figures, hours)
            if channels := model.culprits(lasting, []):
                offsets[channels] += model.offsets(lasting, channels)
        return offsets

    def _effects(self, channels: list[int]) -> Floats:
        """(figures, len(channels)): what an offset of one unit does."""
        own = np.zeros((len(self.noise), len(channels)))
        own[channels, range(len(channels))] = 1
        effects: Floats = np.vstack([own, self.relation[:, channels]]) / self.limit.reshape(-1, 1)
        return effects
