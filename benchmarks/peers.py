"""Other detectors for sensor tables, with their own defaults. Each scores single standardised rows."""

import numpy as np


def mahalanobis(rows):
    precision = np.linalg.pinv(np.cov(rows.T), hermitian=True)
    return lambda new: np.einsum("ij,ij->i", new @ precision, new)


def pyod_autoencoder(rows):
    from pyod.models.auto_encoder import AutoEncoder

    return AutoEncoder(verbose=0).fit(rows).decision_function


def fifth_neighbour(rows):
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=5).fit(rows)
    return lambda new: index.kneighbors(new)[0][:, -1]


def _half_space_trees(rows):
    from river.anomaly import HalfSpaceTrees

    limits = dict(enumerate(zip(rows.min(axis=0).tolist(), rows.max(axis=0).tolist(), strict=True)))
    trees = HalfSpaceTrees(limits=limits, seed=0)
    for row in rows.tolist():
        trees.learn_one(dict(enumerate(row)))
    return trees


def river_half_space_trees(rows):
    """It learns from the history alone, as the others do."""
    trees = _half_space_trees(rows)
    return lambda new: np.array([trees.score_one(dict(enumerate(row))) for row in new.tolist()])


def learning_half_space_trees(rows):
    """It scores each row, and then learns from it."""
    trees = _half_space_trees(rows)

    def score(row):
        value = trees.score_one(row)
        trees.learn_one(row)
        return value

    return lambda new: np.array([score(dict(enumerate(row))) for row in new.tolist()])


PEERS = {
    "Mahalanobis distance": mahalanobis,
    "PyOD AutoEncoder": pyod_autoencoder,
    "River HalfSpaceTrees": river_half_space_trees,
}


def fitted(peer, rows):
    """A function from rows, in their own units, to scores."""
    mean, deviation = rows.mean(axis=0), rows.std(axis=0)
    deviation[deviation == 0] = 1
    score = peer((rows - mean) / deviation)
    return lambda new: score((new - mean) / deviation)
