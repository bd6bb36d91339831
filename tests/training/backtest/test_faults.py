"""Made-up episodes over 100 days of hourly steps, beside a log."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import DAY
from offnominal_agent.core.scoring import Scores
from offnominal_training.backtest import page, summary
from offnominal_training.backtest.job import Backtest, Request
from offnominal_training.backtest.metrics import assess
from offnominal_training.backtest.run import Run
from offnominal_training.backtest.truth import Truth
from offnominal_training.data.events import Event
from offnominal_training.offline import EpisodeSteps
from tests.support import plant

HOUR = DAY // 24
TIMES = np.arange(2400) * HOUR
MODEL = SimpleNamespace(
    version="1",
    window=1,
    layout=SimpleNamespace(period=HOUR, silence=3 * HOUR, channels=()),
    mode_models=[SimpleNamespace(limits=Limits(1, 2))],
)


def episode(first, last, alarmed=None, kind="machine"):
    """Times are in days."""
    first, last, alarmed = (day and round(day * DAY) for day in (first, last, alarmed))
    verdict = "review" if alarmed is None else "anomaly"
    return Episode(
        kind=kind, verdict=verdict, started=first, raised=first, alarmed=alarmed, ended=last, summary=kind
    )


def judged(episodes, *rows):
    events = [Event(round(start * DAY), round(end * DAY), kind) for start, end, kind in rows]
    steps = Scores(TIMES, np.zeros(2400), np.ones(2400, np.uint8), np.zeros(2400, np.uint8))
    run = Run(steps, episodes, EpisodeSteps.of(episodes, steps))
    truth = Truth.of(TIMES, {"log": np.zeros(2400, bool)}, events, HOUR, in_runs=True)
    request = Request("pump", plant.monitor(), MODEL, Path("run.csv"))
    assessment = assess(MODEL, run, truth, timed=True)
    return Backtest(request, run, truth, assessment, [], [], [], (TIMES, np.zeros((2400, 0))))


def printed(result):
    return "\n".join(summary.describe(result))


def test_a_blip_long_before_a_failure_is_shown_and_not_credited():
    found = [episode(31, 31, 31), episode(80, 91, 87, "change"), episode(89, 89.5, 89)]
    result = judged(found, (90, 90, "failure"))
    said = printed(result)
    assert "Warned 3 days ahead, by an alarm that lasted until the failure: change" in said
    assert "The first of 3 alarms came 59 days ahead, and lasted one step" in said
    assert "The last of 3 alarms came 24 hours ahead, and lasted 12 hours" in said
    assert "A change was raised 10 days ahead" in said
    assert (result.assessment.metrics.caught, result.assessment.metrics.false_alarms) == (1, 0)


def test_an_alarm_that_already_stood_catches_nothing_in_the_log():
    result = judged([episode(5, 99, 5)], (10, 11, "event"), (90, 90, "failure"))
    assert [each.outcome for each in result.assessment.faults] == ["already in alarm"] * 2
    assert (result.assessment.metrics.caught, result.assessment.metrics.false_alarms) == (0, 1)


def test_a_new_alarm_under_a_standing_one_catches_an_event():
    [fault] = judged([episode(5, 99, 5), episode(10.5, 11, 10.5)], (10, 11, "leak")).assessment.faults
    assert (fault.outcome, fault.delay) == ("alarm", 12 * 3600)


def test_an_alarm_in_ignored_time_is_neither_false_nor_a_warning():
    result = judged(
        [episode(10, 11, 10), episode(80, 81, 80)], (9, 11, "ignore"), (79, 81, "Ignore"), (90, 90, "")
    )
    metrics = result.assessment.metrics
    assert (metrics.faults, metrics.caught, metrics.false_alarms, metrics.time_in_alarm) == (1, 0, 0, 0)


def test_a_failure_just_after_the_recording_stops_is_judged():
    said = printed(judged([episode(98, 2399 / 24, 98)], (101, 101, "failure"), (130, 130, "failure")))
    assert "Failures warned of: 1 of 1" in said and "3 days ahead, by an alarm that lasted until" in said


def test_alarms_that_overlap_count_their_time_once():
    metrics = judged([episode(5, 15, 10), episode(12, 17.5, 12)]).assessment.metrics
    assert metrics.time_in_alarm == pytest.approx(0.075, abs=0.001)


def test_changes_are_counted_and_listed_apart():
    result = judged(
        [episode(1, 2), episode(3, 4, 3), episode(5, 9, kind="change"), episode(20, 30, 25, "change")]
    )
    told = summary.summary(result)
    assert [told[key] for key in ("alarms", "reviews", "changes", "other_episodes")] == [2, 1, 2, 0]
    assert (told["figures"]["false_alarms"], told["figures"]["false_reviews"]) == (2, 1)
    assert [each["id"] for each in told["episodes"]] == [1, 2, 3, 4]
    assert "<h2>Changes</h2>" in page.render(result) and "Change at 1970-01-06" in printed(result)
