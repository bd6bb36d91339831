import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from offnominal_detectors.patches.coreset import Memory, choose
from offnominal_detectors.vision.engine import engine_for

CPU = engine_for("cpu")


def farthest_first(points, count):
    taken = [0]
    while len(taken) < min(count, len(points)):
        taken.append(cdist(points, points[taken]).min(1).argmax())
    return points[taken]


@given(st.integers(1, 3000), st.integers(1, 30), st.integers(0, 1000))
def test_shortlist_takes_the_same_patches_as_the_plain_loop(size, count, seed):
    # Whole numbers, so that rounding cannot reorder two distances.
    points = np.random.default_rng(seed).integers(-500, 500, (size, 6)).astype(np.float32)
    assert (choose(CPU, points, count) == farthest_first(points, count)).all()


def test_repeated_patches_are_remembered_once():
    points = np.tile(np.eye(3, dtype=np.float32), (2000, 1))
    assert len(choose(CPU, points, 100)) == 3


def test_distances_are_those_to_the_nearest_patch():
    memory, patches = np.random.default_rng(0).normal(size=(2, 900, 8)).astype(np.float32)
    expected = cdist(patches, memory, "sqeuclidean").min(1)
    assert Memory(CPU, memory).squared_distances(patches) == pytest.approx(expected, abs=1e-4)
