import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from offnominal_detectors import RaPP
from offnominal_detectors.rapp import DETECTOR
from offnominal_detectors.rapp.features import FeatureExtractor

STEPS = DETECTOR.window({}, 1000)
QUICK = {"steps": 30}


def windows(rows, steps=STEPS):
    return sliding_window_view(rows, steps, axis=0).transpose(0, 2, 1)


def plant(rows, channels=6, seed=0):
    """Simulated: two slow loads drive every channel."""
    random = np.random.default_rng(seed)
    loads = lfilter([0.44], [1, -0.9], random.normal(size=(rows, 2)), axis=0)
    return 100 + loads @ random.normal(size=(2, channels)) + 0.2 * random.normal(size=(rows, channels))


def fitted(rows, options=QUICK):
    return DETECTOR.load(DETECTOR.fit(windows(rows), options))


def far_above(scorer, normal):
    return 2 * scorer.score(windows(normal)).max()


@pytest.fixture(scope="module")
def pump():
    """(scorer, later normal rows)."""
    rows = plant(2000)
    return fitted(rows[:1500]), rows[1500:]


@parametrize_with_checks([RaPP(steps=5)])
def test_estimator_meets_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_estimator_takes_windows():
    rows = plant(600)
    model = RaPP(steps=30).fit(windows(rows[:500]))
    assert (model.predict(windows(rows[500:] + np.eye(6)[0] * 5)) == -1).all()


@pytest.mark.parametrize("autoencoder", ["plain", "variational", "adversarial"])
def test_each_autoencoder_learns_a_curve_that_no_linear_model_sees(autoencoder):
    random = np.random.default_rng(0)
    load = random.uniform(-1, 1, 1200)
    rows = np.column_stack([load, load**2]) + 0.01 * random.normal(size=(1200, 2))
    broken = np.column_stack([rows[1000:, 0], random.permutation(rows[1000:, 1])])
    # A code of one number now and then settles on a folded curve, so three starts are judged.
    models = [RaPP(autoencoder, steps=500, random_state=seed).fit(rows[:1000]) for seed in range(3)]
    scores = [model.anomaly_score(np.vstack([rows[1000:], broken])) for model in models]
    assert np.median([roc_auc_score(np.arange(400) >= 200, each) for each in scores]) > 0.9


def test_three_scores_follow_the_papers_definitions():
    rows = plant(3000)
    reconstruction, sap, nap = (
        RaPP(scoring=scoring, steps=30).fit(rows).anomaly_score(rows)
        for scoring in ("reconstruction", "sap", "nap")
    )
    assert (sap > reconstruction).all()
    # Whitened, each of the pathway's 6 + 16 + 3 dimensions adds at most 1, and the 6 inputs' about 1.
    assert 6 < nap.mean() <= 25


def test_views_equal_their_plain_definitions():
    random = np.random.default_rng(0)
    window, relation, joint = (
        random.normal(size=(11, 2)),
        random.normal(size=(2, 2)),
        random.normal(size=(2, 6)),
    )
    centre, unit = np.array([1.0, -2.0]), np.array([0.5, 3.0])
    views = FeatureExtractor(11, centre, unit, relation, joint)
    levels = (window - centre) / unit
    still = np.array(
        [levels[-1], levels[-3:].mean(axis=0) - levels[-9:].mean(axis=0), levels[-9:].mean(axis=0)]
    )
    left = np.array([joint @ levels[step - 2 : step + 1].ravel() for step in range(2, 11)])
    moving = [left[-1], left[-3:].mean(axis=0), left.mean(axis=0), abs(left - left.mean(axis=0)).mean(axis=0)]
    figures = views.features(window[None])
    assert np.allclose(figures[:, :, 0], [*still, *still @ relation.T, *moving])


@pytest.mark.parametrize("order", ["C", "F"])
def test_windows_that_share_their_rows_score_as_copies_do(pump, order):
    scorer, rows = pump
    sliding = np.lib.stride_tricks.sliding_window_view(np.array(rows, order=order), 32, axis=0).swapaxes(1, 2)
    assert np.allclose(scorer.score(sliding), scorer.score(sliding.copy()), rtol=1e-9)


def test_a_seed_fixes_the_model():
    rows = plant(300)
    first, again, other = (fitted(rows, QUICK | {"seed": seed}).score(windows(rows)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@given(cut=st.integers(0, 469), wild=st.floats())
def test_score_depends_on_its_own_window_alone(pump, cut, wild):
    scorer, rows = pump
    X = windows(rows)
    crowd = np.concatenate([np.full((3, *X.shape[1:]), wild), X[cut:]])
    in_parts = np.concatenate([scorer.score(X[:cut]), scorer.score(crowd)[3:]])
    assert np.allclose(in_parts, scorer.score(X), rtol=1e-10, atol=0)


@given(wild=st.floats(), step=st.integers(0, STEPS - 1), channel=st.integers(0, 5))
def test_any_reading_gives_finite_results(pump, wild, step, channel):
    scorer, rows = pump
    X = windows(rows)[:1].copy()
    X[0, step, channel] = wild
    why = scorer.explain(X)
    assert np.isfinite(scorer.score(X).astype(np.float32)).all()
    assert np.isfinite([why.blame, why.expected]).all()
    assert (why.blame >= 0).all()


def test_units_and_offsets_do_not_matter():
    rows = plant(400)
    rescaled = rows * [1e-6, 1, 1e6, 1, 1, 1] + [0, 1e6, 0, 0, 0, 0]
    assert np.allclose(
        fitted(rescaled).score(windows(rescaled)), fitted(rows).score(windows(rows)), rtol=1e-3
    )


@pytest.mark.parametrize("channel", range(6))
def test_lasting_offset_stays_flagged_and_is_blamed_on_its_channel(pump, channel):
    scorer, rows = pump
    faulty = rows.copy()
    faulty[:, channel] += 4 * rows[:, channel].std()
    why = scorer.explain(windows(faulty))
    assert (scorer.score(windows(faulty)) > far_above(scorer, rows)).all()
    assert (why.blame.argmax(axis=1) == channel).all()
    assert np.abs(why.expected - rows[STEPS - 1 :]).mean() < 0.35


def test_a_hot_shaking_bearing_is_not_blamed_on_the_flow_that_both_sensors_follow():
    random = np.random.default_rng(0)
    load = lfilter([0.3], [1, -0.98], random.normal(size=(5000, 1)), axis=0)
    # Flow, pressure, current, temperature and vibration.
    rows = load * [1, -0.13, 0.23, 0.3, 0.01] + random.normal(size=(5000, 5)) * [0.2, 0.03, 0.08, 0.3, 0.08]
    faulty = rows[4800:] + np.array([0, 0, 0, 6, 1.2])
    blame = fitted(rows[:4800]).explain(windows(faulty)).blame.sum(axis=0)
    assert set(blame.argsort()[-2:]) == {3, 4}


def test_more_noise_is_flagged(pump):
    scorer, rows = pump
    faulty = rows.copy()
    faulty[:, 2] += np.random.default_rng(1).normal(size=len(rows))
    assert np.median(scorer.score(windows(faulty))) > far_above(scorer, rows)


def test_warm_up_may_carry_on_but_a_long_ramp_is_flagged():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    rows[:, 0] += 0.05 * np.arange(len(rows))
    scorer = fitted(rows[:400])
    scores = scorer.score(windows(rows))
    assert scores[:800].max() < far_above(scorer, rows[:400]) < scores[-1000:].min()


@pytest.mark.parametrize("dead", [[0], [3], [1, 2], list(range(6))])
def test_dead_sensors_raise_no_alarm_and_take_no_blame(pump, dead):
    scorer, rows = pump
    X = windows(rows).copy()
    X[:, :, dead] = 1e6
    X[:, 7, dead] = np.nan
    assert scorer.score(X).max() < 1.2 * scorer.score(windows(rows)).max()
    assert not scorer.explain(X).blame[:, dead].any()


def test_dead_sensor_does_not_hide_a_fault_in_another(pump):
    scorer, rows = pump
    faulty = rows + np.array([np.nan, 0, 0, 0, 0, 8 * rows[:, 5].std()])
    assert (scorer.score(windows(faulty)) > far_above(scorer, rows)).all()
    assert (scorer.explain(windows(faulty)).blame.argmax(axis=1) == 5).all()


@pytest.mark.parametrize("value", [50.0, 0.0, 0.1])
def test_constant_channel_forgives_rounding_but_not_a_real_change(value):
    rows = np.column_stack([plant(400, 3), np.full(400, value)])
    scorer = fitted(rows)
    same, rounded, changed = (scorer.score(windows(rows + np.eye(4)[3] * change)) for change in (0, 1e-6, 30))
    assert np.allclose(same, rounded, rtol=0.01)
    assert changed.min() > 100 * same.max()


def test_switching_and_duplicated_channels_are_normal_until_they_disagree():
    rows = plant(1500)
    rows[:, 0] = np.arange(1500) // 300 % 2
    rows[:, 1] = rows[:, 2]
    scorer = fitted(rows[:1000])
    later = rows[1000:]
    assert scorer.score(windows(later)).max() < 60
    assert scorer.score(windows(later + np.eye(6)[1] * 0.1)).min() > 1000
    assert scorer.score(windows(later + np.array([0, np.nan, 0, 0, 0, 0]))).max() < 60


@pytest.mark.parametrize(("channels", "history"), [(1, 500), (52, 500), (300, 300)])
def test_narrow_and_wide_plants_show_a_fault(channels, history):
    rows = plant(history + 100, channels)
    scorer = fitted(rows[:history])
    faulty = rows[history:] + np.eye(channels)[0] * 15 * rows[:, 0].std()
    assert (scorer.score(windows(faulty)) > far_above(scorer, rows[history:])).all()
    assert (scorer.explain(windows(faulty)).blame.argmax(axis=1) == 0).all()


@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("scoring", ["blend", "nap"])
def test_short_windows_work(steps, scoring):
    X = windows(plant(300), steps)
    scorer = DETECTOR.load(DETECTOR.fit(X, QUICK | {"scoring": scoring}))
    faulty = X + np.eye(6)[4] * 30
    assert scorer.score(faulty).min() > scorer.score(X).max()
    assert scorer.explain(faulty).expected.shape == (len(X), 6)
    if steps < 5:
        blame = scorer.explain(faulty).blame
        faulty[:, :-1] = np.nan
        assert np.array_equal(scorer.explain(faulty).blame, blame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 3}, "Known: autoencoder, scoring"),
        ({"scoring": "x"}, "nap"),
        ({"window": 0}, "rapp's window cannot be 0. Use a whole number >= 1 and <= 1024$"),
        ({"steps": 2.0}, "rapp's steps cannot be 2.0. Use a whole number >= 1 and <= 1000000$"),
    ],
)
def test_bad_option_is_refused_with_the_choices(options, message):
    with pytest.raises(ValueError, match=message):
        DETECTOR.window(options, 1000)


def test_input_of_another_shape_is_refused(pump):
    with pytest.raises(ValueError, match=r"\(32, 6\), and got \(32, 5\)"):
        pump[0].score(np.zeros((1, STEPS, 5)))


def test_scoring_imports_no_training_library():
    code = "import sys, offnominal_detectors.rapp; print(*{'torch', 'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
