import numpy as np
import pytest

from offnominal_agent import kinds
from offnominal_agent.config.schema import Monitor
from offnominal_agent.errors import UserError
from offnominal_training.kinds.sensors.usable import learnable_modes

KIND = kinds.of(Monitor(topic="t", detector="dshdd", kind="vectors", mode="recipe"))


def test_stray_values_do_not_count_towards_the_limit_on_modes():
    lines = []
    modes = np.concatenate([np.zeros(100), np.arange(1.0, 41)])
    assert learnable_modes(KIND, modes, 1, {}, lines) == [0]
    assert lines == [
        "These modes have fewer than 40 steps, and stay unknown: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 30 more."
    ]


def test_too_many_real_modes_are_refused():
    with pytest.raises(UserError, match='"recipe" has 33 values, and the limit is 32'):
        learnable_modes(KIND, np.repeat(np.arange(33.0), 40), 1, {}, [])
