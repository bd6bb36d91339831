from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from offnominal_agent import kinds
from offnominal_agent.config import Condition
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.samples import ABSENT, SECOND, join, word_code
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.kinds.sensors.state import PipelineState
from offnominal_agent.store.packing import pack, unpack
from offnominal_detectors.contract import Explanation
from offnominal_detectors.rapp.scorer import RappScorer
from tests.support.models import fit_model, run_model
from tests.support.plant import CHANNELS, START, monitor, readings, samples


def run(model, values, channels=CHANNELS, **settings):
    return run_model(monitor(**settings), model, [samples(values, channels=channels)])


def told(episodes):
    return [
        (episode.kind, episode.verdict, episode.drivers and episode.drivers[0].channel)
        for episode in episodes
    ]


def live(model, batches, *, restart=False):
    """Outcomes of the batches. With `restart`, each goes to a new pipeline made from the saved memory."""
    judge, pipeline, outcomes = LoadedModel(monitor(), model), kinds.of(monitor()).pipeline(), []
    for batch in batches:
        if restart:
            pipeline = kinds.of(monitor()).pipeline(unpack(pack(pipeline.state), PipelineState))
        pipeline.use(judge)
        outcomes.append(pipeline.feed(batch))
    return outcomes


def test_normal_running_gives_no_alarm(pump_model):
    result = run(pump_model, readings(20_000, seed=1))
    assert "anomaly" not in {episode.verdict for episode in result.episodes}
    assert (result.steps.verdicts == Verdict.NORMAL).mean() > 0.99


def test_an_episode_names_its_channel_with_the_actual_and_the_expected_value(pump_model):
    values = readings(600, seed=2)
    values[200:300, 1] += 0.6
    [episode] = run(pump_model, values).episodes
    assert (episode.verdict, episode.open, episode.drivers[0].channel) == ("anomaly", False, "pressure")
    assert 200 <= episode.started // SECOND - START < 205
    assert episode.drivers[0].actual == pytest.approx(4.6, abs=0.2)
    assert episode.drivers[0].expected == pytest.approx(4.0, abs=0.2)
    assert episode.evidence.times[0] < episode.started <= episode.ended < episode.evidence.times[-1]


@settings(max_examples=8)
@given(st.lists(st.integers(1, 1199), max_size=40, unique=True), st.booleans())
def test_scores_and_episodes_do_not_depend_on_batches_or_restarts(pump_model, cuts, restart):
    values = readings(1200, seed=3)
    values[150:190, 0] += 4
    values[400:900, 2] += 2
    values[300:340, 3] = np.nan
    values[1000:1080, 1] = values[1000, 1]
    values[50:60, 0] = ABSENT
    stream = samples(values)

    def outcome(batches, restart):
        outcomes = live(pump_model, batches, restart=restart)
        final = {(e.started, e.kind): e for each in outcomes for e in each.episodes}
        episodes = [
            (key, e.verdict, e.ended, e.steps, e.open, e.summary, e.evidence.times.tolist())
            for key, e in sorted(final.items())
        ]
        return np.concatenate([each.scores for each in outcomes]), episodes

    whole = outcome([stream], False)
    cut = outcome([stream.take(rows) for rows in np.split(np.arange(1200), sorted(cuts))], restart)
    assert_array_equal(cut[0], whole[0])
    assert cut[1] == whole[1]
    assert len(whole[1]) >= 4


def test_no_score_uses_a_later_row(pump_model):
    values = readings(300, seed=4)
    changed = np.vstack([values[:200], values[200:] * 3])
    assert_array_equal(
        run(pump_model, values).steps.scores[:200], run(pump_model, changed).steps.scores[:200]
    )


def test_the_same_window_scores_the_same_alone_among_outliers_and_a_thousand_times_over(pump_model):
    window = readings(pump_model.window, seed=5)
    alone = run(pump_model, window).steps.scores[-1]
    outliers = readings(500, seed=6) * 1e6
    assert run(pump_model, np.vstack([outliers, window])).steps.scores[-1] == alone
    repeated = run(pump_model, np.tile(window, (1000, 1))).steps.scores
    assert set(repeated[len(window) - 1 :: len(window)]) == {alone}


@pytest.mark.parametrize("position", [0, 100])
def test_sample_dated_tomorrow_does_not_block_the_next(pump_model, position):
    stream = samples(readings(120, seed=7))
    stream = replace(stream, times=stream.times + 86_400 * SECOND * (np.arange(120) == position))
    outcomes = live(pump_model, [stream.take(slice(row, row + 1)) for row in range(120)])
    assert sum(outcome.future for outcome in outcomes) == 1
    assert sum(len(outcome.accepted) for outcome in outcomes) == 120
    assert outcomes[101].verdicts.tolist() == [Verdict.NORMAL]


@pytest.mark.parametrize("skew", [-7 * 3600, 7 * 3600, -START])
def test_a_clock_that_is_hours_or_decades_out_is_still_scored(pump_model, skew):
    stream = samples(readings(200, seed=8))
    [outcome] = live(pump_model, [replace(stream, times=stream.times + skew * SECOND)])
    assert_array_equal(outcome.scores, live(pump_model, [stream])[0].scores)


def test_the_repeated_hour_in_autumn_is_scored_after_a_short_pause(pump_model):
    stream = samples(readings(400, seed=9))
    [outcome] = live(
        pump_model, [replace(stream, times=stream.times - 3600 * SECOND * (np.arange(400) >= 100))]
    )
    assert (len(outcome.accepted), outcome.late) == (400, 9)
    assert (outcome.verdicts[-200:] == Verdict.NORMAL).all()


def test_repeats_are_dropped_but_other_rows_with_the_same_time_are_not(pump_model):
    stream = samples(readings(50, seed=10))
    [_, outcome] = live(
        pump_model, [stream, join([stream.take(slice(45, 50)), samples(readings(1, seed=11), 49)])]
    )
    assert outcome.repeated.tolist() == [True] * 5 + [False]


def test_no_window_spans_an_outage(pump_model):
    values = readings(200, seed=12)
    [outcome] = live(pump_model, [join([samples(values[:100]), samples(values[100:], start=700)])])
    warming = np.flatnonzero(outcome.reasons[100:] == Reason.WARMING_UP)
    assert warming.tolist() == list(range(pump_model.window - 1))


def test_a_channel_fixed_in_history_stands_out_only_when_it_really_moves():
    def with_setpoint(values, setpoint):
        return np.column_stack([values, np.full(len(values), setpoint)])

    channels = (*CHANNELS, "setpoint")
    model = fit_model(monitor(), [samples(with_setpoint(readings(800), 50.0), channels=channels)])
    results = {
        at: run(model, with_setpoint(readings(100, 13), at), channels) for at in (50.0, 50.000001, 80.0)
    }
    assert all(np.isfinite(result.steps.scores[-1]) for result in results.values())
    assert [told(result.episodes) for result in results.values()] == [
        [],
        [],
        [("machine", "anomaly", "setpoint")],
    ]


def test_a_fit_for_one_per_cent_flags_about_one_per_cent():
    model = fit_model(monitor(alarm_rate=0.01), [samples(readings(6000, seed=14))])
    assert 0.004 < (run(model, readings(8000, seed=15)).steps.verdicts == Verdict.ANOMALY).mean() < 0.02


def test_a_fault_that_hovers_at_the_limit_for_an_hour_is_one_alarm(pump_model):
    def with_offset(offset):
        values = readings(4200, seed=16)
        values[300:3900, 2] += offset
        return run(pump_model, values)

    trials = [with_offset(offset) for offset in np.geomspace(0.1, 3, 40)]
    shares = np.array([(trial.steps.verdicts[300:3900] == Verdict.ANOMALY).mean() for trial in trials])
    hovering = np.abs(shares - 0.5).argmin()
    assert 0.1 < shares[hovering] < 0.9
    assert told(trials[hovering].episodes) == [("machine", "anomaly", "amps")]


@pytest.mark.parametrize(
    ("dead", "words"),
    [(np.nan, "has no value"), (ABSENT, "has no value"), (12.01, "is stuck"), (9999.0, "is out of range")],
)
def test_a_dead_sensor_is_an_instrument_fault_and_the_others_still_see(pump_model, dead, words):
    values = readings(900, seed=17)
    values[200:, 2] = dead
    values[600:700, 3] += 6
    episodes = run(pump_model, values, ranges={"amps": (0, 100)}).episodes
    assert told(episodes) == [("instrument", "unknown", "amps"), ("machine", "anomaly", "temperature")]
    assert episodes[0].summary == f"amps {words}"


def test_a_flow_that_sits_at_zero_stays_an_alarm(pump_model):
    values = readings(600, seed=18)
    values[200:, 0] = 0
    assert (run(pump_model, values).steps.verdicts[210:] == Verdict.ANOMALY).all()


def test_with_most_sensors_dead_the_verdict_is_unknown(pump_model):
    values = readings(200, seed=19)
    values[100:, :3] = np.nan
    assert (run(pump_model, values).steps.reasons[105:] == Reason.BAD_INPUT).all()


def with_stops(count, seed):
    """Each stop coasts down over five seconds, and each start takes fifteen."""
    speed = np.tile(
        np.concatenate([np.ones(400), np.linspace(1, 0, 5), np.zeros(80), np.linspace(0, 1, 15)]), count
    )
    values = readings(len(speed), seed)
    values[:, :3] *= speed[:, None]
    return values


def test_twenty_stops_and_starts_give_no_episode_and_a_fault_between_them_does():
    settings = {"run_when": Condition.parse("amps > 6")}
    model = fit_model(monitor(**settings), [samples(with_stops(10, seed=20))])
    values = with_stops(20, seed=21)
    result = run(model, values, **settings)
    assert result.episodes == []
    assert {Reason.MACHINE_OFF, Reason.SETTLING} <= set(result.steps.reasons.tolist())
    values[5200:5300, 1] += 0.6
    assert told(run(model, values, **settings).episodes) == [("machine", "anomaly", "pressure")]


def test_known_recipes_give_no_episode_and_an_unseen_one_gives_one():
    def shift(recipes, seed, each=1000):
        values = (
            readings(each * len(recipes), seed)
            * np.repeat([1 + "ABC".index(r) / 2 for r in recipes], each)[:, None]
        )
        column = np.repeat([word_code(recipe) for recipe in recipes], each)
        rows = samples(np.column_stack([values, column]), channels=(*CHANNELS, "recipe"))
        return [replace(rows, words={word_code(recipe): recipe for recipe in recipes})]

    watched = monitor(mode="recipe")
    model = fit_model(watched, shift("ABAB", 22))
    assert run_model(watched, model, shift("BABA", 23, 300)).episodes == []
    [episode] = run_model(watched, model, shift("ACA", 24, 300)).episodes
    assert (episode.kind, episode.open) == ("mode", False)
    assert 'unknown mode "C"' in episode.summary


def test_a_counter_is_watched_as_a_rate_and_its_reset_is_no_fault():
    def metered(count, seed, start):
        return np.column_stack(
            [readings(count, seed), start + np.cumsum(np.random.default_rng(seed + 1).normal(5, 0.2, count))]
        )

    channels = (*CHANNELS, "energy")
    model = fit_model(monitor(), [samples(metered(2000, 25, 0), channels=channels)])
    later = metered(900, 27, 1e6)
    later[300:, 4] -= later[300, 4]
    later[600:, 4] += 4 * np.arange(300)
    [episode] = run(model, later, channels).episodes
    assert episode.started // SECOND - START >= 600
    assert (episode.drivers[0].channel, round(episode.drivers[0].actual)) == ("energy", 9)


def test_tags_sent_apart_score_as_whole_rows_do(pump_model):
    values = readings(200, seed=29)
    apart = np.where(np.eye(4, dtype=bool), values[:, None, :], ABSENT).reshape(-1, 4)
    stream = samples(apart)
    stream = replace(
        stream, times=np.repeat(samples(values).times, 4), received=np.repeat(samples(values).times, 4)
    )
    assert_allclose(
        run_model(monitor(), pump_model, [stream]).steps.scores, run(pump_model, values).steps.scores
    )


@pytest.mark.parametrize(
    ("reject", "verdict"),
    [("review", Verdict.REVIEW), ("normal", Verdict.NORMAL), ("anomaly", Verdict.ANOMALY)],
)
def test_the_reject_region_can_be_folded_either_way(pump_model, reject, verdict):
    values = readings(1000, seed=30)
    values[:, 2] += np.linspace(0, 3, 1000)
    rejected = run(pump_model, values).steps.verdicts == Verdict.REVIEW
    assert set(run(pump_model, values, reject=reject).steps.verdicts[rejected].tolist()) == {verdict}


@pytest.mark.parametrize("detector", ["dshdd", "svdd", "ocsvm", "rapp", ("dshdd", "rapp")])
def test_a_part_that_stands_out_is_an_episode_that_names_its_feature(detector):
    watched = monitor(kind="vectors", detector=detector)
    rng = np.random.default_rng(31)
    model = fit_model(watched, [samples(rng.permutation(readings(2000, seed=32)))])
    parts = rng.permutation(readings(3000, seed=33))
    parts[1500, 3] += 5
    parts[100, 0] = np.nan
    result = run_model(watched, model, [samples(parts)])
    shares = np.bincount(result.steps.verdicts, minlength=4) / 3000
    assert shares[Verdict.UNKNOWN] == 0
    assert 0.008 < shares[Verdict.REVIEW] < 0.04
    assert shares[Verdict.ANOMALY] < 0.007
    found = [e for e in result.episodes if e.started <= (START + 1500) * SECOND <= e.ended]
    assert told(found) == [("machine", "anomaly", "temperature")]


def test_a_sensor_that_flickers_is_still_watched_or_else_reported(pump_model):
    values = readings(900, seed=34)
    values[np.arange(900) % 10 < 3, 0] = np.nan
    assert run(pump_model, values).episodes == []
    values[500:, 0] += 50
    assert told(run(pump_model, values).episodes) == [("machine", "anomaly", "flow")]
    values[np.arange(900) % 10 < 7, 0] = np.nan
    assert told(run(pump_model, values[:500]).episodes) == [("instrument", "unknown", "flow")]


def test_one_zero_in_history_does_not_excuse_a_flow_of_zero():
    history, values = readings(1500, seed=35), readings(600, seed=36)
    history[700, 0] = values[200:, 0] = 0
    model = fit_model(monitor(), [samples(history)])
    assert (run(model, values).steps.verdicts[210:] == Verdict.ANOMALY).all()


def test_a_warm_up_and_a_tank_are_not_counters_and_a_message_number_is_no_channel():
    step = np.arange(1500)
    extra = {
        "oil": (59 - 7 * np.exp(-step / 500)).round(1),
        "level": step % 300 / 3,
        "n": step,
        "e": 5.5 * step,
    }
    history = samples(np.column_stack([readings(1500), *extra.values()]), channels=(*CHANNELS, *extra))
    layout = fit_model(monitor(), [history]).layout
    assert (layout.channels[4:], layout.counters) == (("oil", "level", "e"), ("e",))


def test_equal_readings_within_a_coarse_time_stamp_are_all_kept_and_counters_still_have_a_rate():
    values = np.column_stack([readings(1500, seed=37).round(), np.arange(1500) // 7 * 0.1])
    values[1, 0] += 3
    history = samples(values, channels=(*CHANNELS, "kwh"))
    seconds = history.times[np.arange(1500) // 10]
    history = replace(history, times=seconds, received=seconds)
    model = fit_model(monitor(), [history])
    assert (model.layout.period, model.layout.counters) == (pytest.approx(SECOND / 10, rel=0.02), ("kwh",))
    for batches in ([history], [history.take(slice(row, row + 3)) for row in range(0, 1500, 3)]):
        assert sum(len(outcome.accepted) for outcome in live(model, batches)) == 1500


@pytest.mark.parametrize(
    ("explain", "failure"),
    [
        (lambda self, X: 1 / 0, "ZeroDivisionError"),
        (lambda self, X: Explanation(np.ones((len(X), 3))), "a value a channel"),
        (lambda self, X: Explanation(np.full((len(X), 4), np.nan)), "must be finite"),
    ],
)
def test_an_explanation_that_fails_leaves_an_alarm_with_no_drivers(pump_model, monkeypatch, explain, failure):
    monkeypatch.setattr(RappScorer, "explain", explain)
    values = readings(600, seed=2)
    values[200:300, 1] += 0.6
    stream = samples(values)
    outcomes = live(pump_model, [stream.take(slice(at, at + 50)) for at in range(0, 600, 50)], restart=True)
    assert failure in outcomes[4].failure and outcomes[4].episodes[0].open
    episode = [each for outcome in outcomes for each in outcome.episodes][-1]
    assert (episode.verdict, episode.open, episode.drivers) == ("anomaly", False, [])
    assert (episode.summary, outcomes[-1].failure) == ("Differs from normal", None)
    assert np.nanmax(episode.evidence.scores) == episode.peak
    assert not any((outcome.reasons == Reason.DETECTOR_FAILED).any() for outcome in outcomes)


def test_blame_that_is_nan_for_a_dead_sensor_is_no_blame(pump_model, monkeypatch):
    monkeypatch.setattr(
        RappScorer, "explain", lambda self, X: Explanation(np.abs(X[:, -1] - [30, 4, 12, 60]))
    )
    values = readings(400, seed=2)
    values[100:, 3], values[200:300, 0] = np.nan, 20
    [machine] = [each for each in run(pump_model, values).episodes if each.kind == "machine"]
    assert [(each.channel, each.share) for each in machine.drivers][-1] == ("temperature", 0)
    assert machine.drivers[0].channel == "flow"
