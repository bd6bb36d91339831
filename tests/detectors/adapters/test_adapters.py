import datetime
import sys
from dataclasses import replace

import numpy as np
import pytest

from offnominal_detectors.adapters import (
    ESTIMATOR_DETECTOR,
    RIVER_DETECTOR,
    Estimators,
    RiverDetectors,
    refitting,
)

HISTORY, NEW = np.split(np.random.default_rng(0).normal(50, 2, size=(310, 3)), [300])
CLASSES = [
    *((ESTIMATOR_DETECTOR, name) for name in Estimators.classes),
    *((RIVER_DETECTOR, name) for name in RiverDetectors.classes),
]


@pytest.mark.parametrize(("detector", "name"), CLASSES, ids=[name for _, name in CLASSES])
def test_each_class_refits_and_scores_a_fault_highest_in_any_batch(detector, name):
    scorer = detector.load(detector.fit(HISTORY, {"class": name}))
    rows = np.vstack([NEW, [[80, 20, 80]]])
    scores = scorer.score(rows)
    assert scores[-1] > np.median(scores)
    assert scorer.score(rows[:2]) == pytest.approx(scores[:2])


def test_options_reach_the_class():
    options = {"class": "pyod.models.knn.KNN", "n_neighbors": 1}
    scorer = ESTIMATOR_DETECTOR.load(ESTIMATOR_DETECTOR.fit(HISTORY, options))
    assert scorer.score(HISTORY) == pytest.approx(0)


def test_river_does_not_get_used_to_a_lasting_fault():
    scorer = RIVER_DETECTOR.load(RIVER_DETECTOR.fit(HISTORY, {}))
    assert np.ptp(scorer.score(np.full((600, 3), 57.0))) == 0


@pytest.mark.parametrize("detector", [ESTIMATOR_DETECTOR, RIVER_DETECTOR])
@pytest.mark.parametrize("name", ["planted.Model", "sklearn.pipeline.Pipeline", ["a"]])
def test_neither_config_nor_bundle_can_import_an_unlisted_name(detector, name, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Model: ...")
    monkeypatch.syspath_prepend(tmp_path)
    state = detector.fit(HISTORY, {})
    with pytest.raises(ValueError, match="is not supported"):
        detector.fit(HISTORY, {"class": name})
    with pytest.raises(ValueError, match="is not supported"):
        detector.load(replace(state, settings=state.settings | {"class": name}))
    assert "planted" not in sys.modules


def test_refit_that_scores_differently_is_refused():
    state = ESTIMATOR_DETECTOR.fit(HISTORY, {"n_estimators": 10})
    state.settings["parameters"]["random_state"] = 1
    with pytest.raises(ValueError, match="fit again"):
        ESTIMATOR_DETECTOR.load(state)


def test_long_history_is_sampled(monkeypatch):
    monkeypatch.setattr(refitting, "MOST_ROWS", 100)
    assert len(ESTIMATOR_DETECTOR.fit(HISTORY, {"n_estimators": 10}).arrays["rows"]) == 100


@pytest.mark.parametrize(
    ("detector", "options", "message"),
    [
        (ESTIMATOR_DETECTOR, {"trees": 5}, 'no option "trees". Known: n_estimators'),
        (ESTIMATOR_DETECTOR, {"n_estimators": -1}, "cannot work with these options"),
        (ESTIMATOR_DETECTOR, {"n_estimators": datetime.date.min}, "must be numbers, text or lists"),
        (RIVER_DETECTOR, {"window_size": 1000}, "scores all rows the same"),
    ],
)
def test_unusable_options_are_refused(detector, options, message):
    with pytest.raises(ValueError, match=message):
        detector.fit(HISTORY, options)
