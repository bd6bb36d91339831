"""River's unsupervised anomaly detectors. They learn at fitting only."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offnominal_detectors.adapters.refitting import Library, Score
from offnominal_detectors.contract import Floats


class RiverDetectors(Library):
    classes = (
        "river.anomaly.HalfSpaceTrees",
        "river.anomaly.LocalOutlierFactor",
        "river.anomaly.LODA",
        "river.anomaly.OneClassSVM",
    )
    presets = {"seed": 0}  # noqa: RUF012

    def train(self, model: Any, rows: Floats) -> Score:
        for sample in _samples(rows):
            model.learn_one(sample)
        return lambda X: np.array([model.score_one(sample) for sample in _samples(X)], dtype=np.float64)


def _samples(rows: Floats) -> Iterator[dict[int, float]]:
    # Half-space trees split [0, 1]. Mapping ±6 standard deviations to it leaves them empty space to find.
    return (dict(enumerate(row.tolist())) for row in rows / 12 + 0.5)
