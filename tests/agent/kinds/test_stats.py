"""The state, counts and messages that follow from a monitor's episodes."""

import json

import pytest

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.limits import Reason
from offnominal_agent.core.timestamps import iso
from offnominal_agent.kinds.series import Series
from offnominal_agent.kinds.stats import MonitorStats, SavedStats
from offnominal_agent.sinks.mqtt.outbox import Outbox
from offnominal_agent.store.database import Database
from tests.support import plant
from tests.support.episodes import DAY, HOUR, START, change, fixed_limit


def stats_of(outbox=None, **saved):
    fresh = {"last_sample": now(), "reason": Reason.NONE, "score": 1.0}
    return MonitorStats(
        Series(plant.monitor()), Config(), outbox or Outbox(), "pump", SavedStats(**fresh | saved)
    )


def sudden(verdict):
    return Episode(verdict=verdict, started=0, ended=0, summary=f"a sudden {verdict}", peak=9, model="v1")


def test_a_change_ranks_below_an_alarm_and_above_a_review(pump_model):
    fault = Episode(kind="instrument", verdict="unknown", started=0, ended=0, summary="amps is stuck")
    rising = [fault, sudden("review"), change(), sudden("anomaly")]
    for count, state in enumerate(("degraded", "review", "changed", "anomaly"), 1):
        status = stats_of().status(pump_model, None, rising[:count], HOUR)
        assert (status.state, status.detail, status.score) == (state, rising[count - 1].summary, 1)


@pytest.mark.parametrize(("verdict", "state"), [("review", "changed"), ("anomaly", "anomaly")])
def test_a_change_is_an_alarm_only_by_its_verdict(pump_model, verdict, state):
    status = stats_of().status(pump_model, None, [change(verdict)], HOUR)
    assert (status.state, status.alarm) == (state, state == "anomaly")


def test_a_stop_does_not_clear_a_change(pump_model):
    status = stats_of(reason=Reason.MACHINE_OFF).status(pump_model, None, [change()], HOUR)
    assert (status.state, status.changes) == ("machine_off", [change().summary])
    assert status.departures == pytest.approx({"bearing_temp": 3.1, "oil_temp": 1.5})


def test_a_fixed_limit_is_an_alarm_with_no_model_while_data_is_fresh():
    status = stats_of().status(None, None, [fixed_limit()], HOUR)
    assert (status.state, status.alarm, status.score) == ("anomaly", True, None)
    assert fixed_limit().summary in status.detail and "no model" in status.detail
    silent = stats_of(last_sample=now() - DAY).status(None, None, [fixed_limit()], HOUR)
    assert (silent.state, silent.alarm) == ("no_model", True)


def test_unknown_conditions_hide_the_models_verdict_but_not_a_fixed_limit(pump_model):
    stats = stats_of(reason=Reason.UNKNOWN_CONDITIONS)
    status = stats.status(pump_model, None, [sudden("anomaly")], HOUR)
    assert status.state == "unknown_conditions" and "history" in status.detail
    assert stats.status(pump_model, None, [fixed_limit()], HOUR).state == "anomaly"


def test_a_change_that_turns_back_and_forth_is_published_each_time_and_counted_once(tmp_path):
    outbox, episode, turns = Outbox(), change(), ["review", "anomaly", "review", "anomaly"]
    stats = stats_of(outbox)
    with Database(tmp_path) as database:
        for episode.verdict in turns:
            episode.alarmed = START + 9 * DAY if episode.verdict == "anomaly" else None
            for is_turn in (True, False):
                outbox.urgent = False
                stats.note([episode])
                assert outbox.urgent == is_turn
                with database.writing():
                    stats.save(database, shelved=False)
    messages = [json.loads(each.payload) for each in outbox.publications]
    assert [each["verdict"] for each in messages] == turns
    assert [each["alarmed"] for each in messages] == [None, *[iso(START + 9 * DAY)] * 3]
    assert {each["raised"] for each in messages} == {iso(episode.raised)}
    assert stats.saved.tally.episodes == {"unknown": 0, "review": 1, "anomaly": 1}
