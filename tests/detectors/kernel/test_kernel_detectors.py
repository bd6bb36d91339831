import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from offnominal_detectors import DSHDD
from offnominal_detectors.kernel import DSHDD_DETECTOR, SVDD_DETECTOR

HISTORY, NEW = np.split(np.random.default_rng(0).normal(size=(1700, 8)), [1200])


@pytest.fixture(scope="module")
def state():
    return DSHDD_DETECTOR.fit(HISTORY, {})


def test_options_are_the_estimators_parameters():
    scorer = DSHDD_DETECTOR.load(DSHDD_DETECTOR.fit(HISTORY, {"sigma": 2, "scale": "none"}))
    assert (scorer.score(NEW) == DSHDD(sigma=2, scale=None).fit(HISTORY).anomaly_score(NEW)).all()


def test_unknown_option_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r'no option "gamma". Known: .*sigma'):
        SVDD_DETECTOR.fit(HISTORY, {"gamma": 1})


def test_wrong_vector_length_is_refused(state):
    with pytest.raises(ValueError, match="fitted on 8 features, but the vectors have 1"):
        DSHDD_DETECTOR.load(state).score(NEW[:, :1])


@pytest.mark.parametrize("size", [1, 7, 333])
def test_score_is_the_same_in_any_batch_even_among_huge_outliers(state, size):
    scorer = DSHDD_DETECTOR.load(state)
    rows = NEW.copy()
    rows[::5] *= np.geomspace(1, 1e300, 100)[:, None]
    batched = np.concatenate([scorer.score(rows[first : first + size]) for first in range(0, 500, size)])
    assert batched == pytest.approx(scorer.score(rows), rel=1e-6)


def test_odd_row_added_to_history_becomes_normal():
    odd = np.full((1, 8), 6.0)
    scorer = DSHDD_DETECTOR.load(DSHDD_DETECTOR.fit(np.vstack([HISTORY, odd]), {}))
    assert scorer.score(odd) < np.median(scorer.score(NEW))


def test_loading_and_scoring_import_no_training_library(state, tmp_path):
    save_file(state.arrays, tmp_path / "arrays")
    script = f"""
import json, sys
from safetensors.numpy import load_file
from offnominal_detectors import contract, registry
scorer = registry.find("dshdd").load(contract.State({state.settings}, load_file(sys.argv[1])))
score = scorer.score([{NEW[0].tolist()}])[0]
print(json.dumps([score, sorted({{"numba", "sklearn", "cvxpy", "scipy", "torch"}} & set(sys.modules))]))
"""
    score, heavy = json.loads(subprocess.check_output([sys.executable, "-c", script, tmp_path / "arrays"]))
    assert score == pytest.approx(DSHDD_DETECTOR.load(state).score(NEW[:1])[0])
    assert heavy == []
