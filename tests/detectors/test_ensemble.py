import numpy as np
import pytest

from offnominal_agent.kinds.frames.pictures import summary_of
from offnominal_detectors.contract import Explanation
from offnominal_detectors.ensemble import _at_full_size


@pytest.mark.parametrize("size", [1, 3])
def test_a_flat_heat_map_stays_flat_when_it_is_stretched(size):
    blame = np.ones((2, size, size)) * [[[0.7]], [[123.4]]]
    stretched = _at_full_size(Explanation(blame), np.zeros((2, 47, 61, 3), np.uint8)).blame
    assert stretched.shape == (2, 47, 61)
    assert {summary_of(heat) for heat in stretched} == {"Differs from normal over much of the frame"}
