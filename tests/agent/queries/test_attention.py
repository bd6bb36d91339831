import pytest

from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.core.samples import DAY, SECOND
from offnominal_agent.queries import attention
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.store import labels, logbook
from tests.agent.web.desk import Desk, episode
from tests.support.live import FAULTY, NORMAL, LiveMonitor, stream
from tests.support.plant import START

NOW = START * SECOND


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    with desk.database:
        yield desk


def alarms(desk, days, channel="oil", **fields):
    return [desk.save(episode("anomaly", channel, -round(86_400 * day), **fields)) for day in days]


def judged(desk, state="normal", *, judges_parts=False, **fields):
    record = attention.track_record(desk.database, "pump", NOW, judges_parts=judges_parts)
    return attention.judged(MonitorStatus(name="pump", state=state, **fields), record)


def test_episodes_that_return_on_one_channel_outrank_as_many_scattered_ones_or_a_burst(tmp_path):
    scores = []
    for name, days, channels in (
        ("returning", (1, 8, 15, 22), "aaaa"),
        ("scattered", (1, 8, 15, 22), "abcd"),
        ("burst", (1.01, 1.02, 1.03, 1.04), "aaaa"),
        ("long ago", (71, 78, 85, 99), "aaaa"),
    ):
        with (desk := Desk(tmp_path / name)).database:
            for day, channel in zip(days, channels, strict=True):
                alarms(desk, [day], channel)
            scores.append(judged(desk))
    assert [score for score, _ in scores] == sorted({score for score, _ in scores}, reverse=True)
    assert scores[0][1] == "It has had 4 episodes on a in 4 weeks."


def test_an_open_alarm_outranks_every_other_reason_together(desk):
    alarms(desk, range(1, 80))
    worst, _ = judged(desk, "stale", changes=["oil is warm"])
    stopped = MonitorStatus(name="other", state="machine_off", open={"anomaly": 1})
    assert 60 < worst < 75 <= attention.judged(stopped)[0]


@pytest.mark.parametrize(("state", "is_high"), [("stale", True), ("no_model", True), ("machine_off", False)])
def test_silence_needs_attention_and_a_stop_does_not(desk, state, is_high):
    assert (judged(desk, state)[0] > 50) == is_high


@pytest.mark.parametrize(("per_day", "score"), [(0.3, 35), (-0.3, 9)])
def test_a_change_that_grows_outranks_one_that_shrinks(desk, per_day, score):
    drivers = [Driver("oil", 1, 55, 50, "°C", per_day)]
    desk.save(episode(kind="change", open=True, drivers=drivers, summary="oil is warm"))
    found, reason = judged(desk, "changed", changes=["oil is warm"])
    assert found == pytest.approx(score, abs=1)
    assert (reason == "oil is warm.") == (per_day > 0)


def test_a_normal_label_or_a_repair_clears_the_past(desk):
    first, *_ = alarms(desk, (2, 9))
    before, _ = judged(desk)
    labels.label_as_seen(desk.database, first.id, labels.Label("normal"), "ann", None)
    assert 0 < judged(desk)[0] < before
    logbook.record(desk.database, "pump", "repair", NOW - DAY, "ann", "")
    assert judged(desk) == (0, "")


def test_flagged_parts_count_only_as_faults(desk):
    [first, *_] = alarms(desk, (1, 2, 3), drivers=[])
    assert judged(desk, judges_parts=True)[0] == 0
    labels.label_as_seen(desk.database, first.id, labels.Label("fault"), "ann", None)
    assert judged(desk, judges_parts=True)[0] > 10


def test_a_live_monitor_remembers_an_alarm_until_it_is_labelled_normal(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model) as live:
        live.runner._context.track_records.refresh(live.database)
        stream(live, [*NORMAL[:60], *FAULTY[:40]])
        assert live.status.attention >= 75
        stream(live, NORMAL[100:300])
        assert 5 < live.status.attention < 20
        for each in live.episodes:
            labels.label_as_seen(live.database, each["id"], labels.Label("normal"), "ann", None)
        live.runner._context.track_records.refresh(live.database)
        assert live.status.attention == 0
