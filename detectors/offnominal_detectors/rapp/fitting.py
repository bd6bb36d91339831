"""Fits RaPP."""

import numpy as np

from offnominal_detectors.contract import Array, Progress, State
from offnominal_detectors.rapp.network import pathway
from offnominal_detectors.rapp.scorer import summarise
from offnominal_detectors.rapp.settings import Settings
from offnominal_detectors.rapp.training import train


def fit(X: Array, settings: Settings, progress: Progress) -> State:
    rows = summarise(X[:: len(X) // 20_000 + 1])
    centre = rows.mean(axis=0)
    scale = np.maximum(rows.std(axis=0), 1e-3 * np.maximum(np.abs(centre), 1e-3))
    rows = (rows - centre) / scale
    encoder, decoder = train(rows, settings, progress)
    differences = pathway(encoder, decoder, rows)
    variances, axes = np.linalg.eigh(np.cov(differences.T))
    arrays = {"centre": centre, "scale": scale, "whiten": axes / np.sqrt(variances + 0.05)}
    for index, (weight, bias) in enumerate([*encoder, *decoder]):
        arrays |= {f"weight{index}": weight, f"bias{index}": bias}
    return State({"depth": settings.depth}, arrays)
