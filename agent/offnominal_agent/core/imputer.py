"""What a channel should read, given the others."""

import numpy as np
from msgspec import Struct

from offnominal_detectors.contract import Array, Floats


class Relations(Struct, frozen=True):
    """How channels move together in history, as a Gaussian. It says what one should read, given the rest."""

    mean: Array
    scale: Array
    precision: Array

    @classmethod
    def fit(cls, rows: Floats) -> "Relations":
        mean = rows.mean(axis=0)
        scale = np.maximum(rows.std(axis=0), 1e-3 * np.abs(mean) + 1e-12)
        standard = (rows - mean) / scale
        # The ridge keeps a fault in one channel from being read as a fault in its close partners.
        covariance = standard.T @ standard / len(rows) + 0.1 * np.eye(rows.shape[1])
        return cls(mean, scale, np.linalg.inv(covariance))

    def filled(self, rows: Floats) -> Floats:
        """With each NaN replaced by what the other channels imply."""
        dead = np.isnan(rows)
        if not dead.any():
            return rows
        standard = (rows - self.mean) / self.scale
        for pattern in np.unique(dead[dead.any(axis=1)], axis=0):
            alike = (dead == pattern).all(axis=1)
            weights = np.linalg.solve(
                self.precision[pattern][:, pattern], self.precision[pattern][:, ~pattern]
            )
            standard[np.ix_(alike, pattern)] = -standard[alike][:, ~pattern] @ weights.T
        return np.where(dead, self.mean + standard * self.scale, rows)

    def residuals(self, rows: Floats) -> Floats:
        """What is left of each channel once the others have predicted it, in standard units. NaN gives 0."""
        residuals: Floats = np.nan_to_num((rows - self.mean) / self.scale) @ self.precision
        residuals /= np.diag(self.precision)
        return residuals

    def explain(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each channel's part of the Mahalanobis distance, and its expected value."""
        standard = (self.filled(rows) - self.mean) / self.scale
        pull = standard @ self.precision
        # A channel that is itself far out is no guide to the others.
        tame = np.clip(standard, -3, 3)
        expected = tame - tame @ self.precision / np.diag(self.precision)
        return np.maximum(standard * pull, 0), self.mean + expected * self.scale
