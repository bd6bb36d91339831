"""Held-out scores, distinct looks, and labelled defects."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnominal_detectors.contract import ALWAYS_FITTED
from offnominal_detectors.patches import DETECTOR
from offnominal_detectors.vision.frames import assign_folds, spread_over
from offnominal_detectors.vision.simulated import brackets, stained
from tests.support.cameras import marked, mottled, pretrained_backbone

GOOD, NEW = brackets(48, 64, 64), brackets(24, 64, 64, seed=1)


@pytest.fixture
def fit():
    pretrained_backbone("resnet")

    def fit(frames, faults=None, folds=None):
        options = {"size": 64, "patches": 400, "device": "cpu"}
        fitted = DETECTOR.fit_in_folds(
            frames, assign_folds(len(frames)) if folds is None else folds, faults, options
        )
        return fitted, DETECTOR.load(fitted.state, "cpu").score

    return fit


@given(st.integers(2, 8), st.integers(12, 60))
def test_each_part_of_a_cycle_is_in_several_folds_and_in_a_sample(cycle, rounds):
    looks = np.arange(cycle * rounds) % cycle
    assert all(len(set(assign_folds(len(looks))[looks == look])) > 1 for look in range(cycle))
    assert len(set(spread_over(looks, rounds))) > 1


def test_held_out_scores_are_like_those_of_new_frames_and_not_of_learned_ones(fit):
    fitted, score = fit(GOOD)
    assert np.median(fitted.unseen) == pytest.approx(np.median(score(NEW)), rel=0.1)
    assert fitted.unseen.max() > score(GOOD).max()


def test_a_frame_that_is_always_fitted_passes_and_has_no_held_out_score(fit):
    odd = stained(NEW[:2])
    fitted, score = fit(np.concatenate([GOOD, odd[:1]]), folds=np.append(assign_folds(48), ALWAYS_FITTED))
    assert np.isnan(fitted.unseen).tolist() == [False] * 48 + [True]
    assert score(odd[:1]) < np.nanquantile(fitted.unseen, 0.9) < fit(GOOD)[1](odd[:1])


def test_a_rough_product_does_not_set_the_limits_for_a_smooth_one(fit):
    rough = np.random.default_rng(0).integers(0, 256, (40, 64, 64, 3), np.uint8)
    fitted, score = fit(np.concatenate([GOOD, rough[:20]]))
    limit = np.quantile(fitted.unseen, 0.95)
    assert "2 distinct looks" in fitted.notes[0]
    assert (score(marked(NEW, 60)) > limit).all()
    assert (score(np.concatenate([NEW, rough[20:]])) > limit).mean() < 0.3
    assert fit(GOOD)[0].notes == []


def test_alike_defects_are_learned_and_another_kind_scores_no_lower(fit):
    good, new, cracked = mottled(48, 0), mottled(24, 1), mottled(20, 2, cracked=True)
    (_, before), (fitted, after) = fit(good), fit(good, cracked[:8])
    assert fitted.is_taught
    assert np.median(after(cracked[8:]) - 1) > 1.2 * np.median(before(cracked[8:]) - 1)
    assert (after(NEW[..., 0]) >= before(NEW[..., 0])).all()
    assert (after(new) > np.quantile(fitted.unseen, 0.95)).mean() < 0.3


@pytest.mark.parametrize("faults", [stained(NEW[:8]), stained(NEW[:3])], ids=["plain already", "too few"])
def test_labels_that_show_no_gain_leave_the_scores_as_they_were(fit, faults):
    fitted, score = fit(GOOD, faults)
    assert not fitted.is_taught
    assert score(NEW).tolist() == fit(GOOD)[1](NEW).tolist()
