"""Old rows among live ones, sources with different clocks, and backlogs that have no times."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from offnominal_agent.core.placing import place
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples
from offnominal_agent.core.timeline import Timeline
from offnominal_agent.core.timestamps import iso
from offnominal_agent.store.packing import pack, unpack
from tests.support.live import (
    FAULTY,
    LATE_ALARM,
    LIVE_ALARM,
    NORMAL,
    PAST_ALARM,
    TOPIC,
    LiveMonitor,
    row,
    stream,
    told,
)
from tests.support.models import fit_model
from tests.support.plant import CHANNELS, START, monitor, samples

HOURS = 3 * 3600


@pytest.fixture
def pump(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model) as live:
        yield live


@pytest.fixture
def tags(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model, topic=f"{TOPIC}/+") as live:
        yield live


def bare(live, values):
    for channel, value in zip(CHANNELS, values.tolist(), strict=True):
        live.send(value, f"{TOPIC}/{channel}")


@pytest.mark.parametrize("skew", [0, -7 * 3600, 7 * 3600])
@pytest.mark.parametrize("is_old_first", [True, False])
def test_buffered_rows_between_live_faulty_ones_are_recorded_and_the_live_ones_alarm(
    pump, skew, is_old_first
):
    stream(pump, NORMAL[:100], lambda each: pump.send(row(each, pump.time + skew)))
    pump.time += HOURS
    for at in range(100, 300):
        pump.time = at + HOURS + 1
        pair = [row(NORMAL[at], at + 1 + skew), row(FAULTY[at + 200], pump.time + skew)]
        for payload in pair if is_old_first else pair[::-1]:
            pump.send(payload)
    assert (pump.status.state, told(pump.episodes)) == ("anomaly", [LIVE_ALARM])
    assert pump.status.tally.set_aside == {"duplicate": 0, "late": 200 - is_old_first, "future": 0}
    assert len(pump.recorded("amps")) == 500


@pytest.mark.parametrize(("behind", "future"), [(200, 0), (300 * 86_400, 1), (-7 * 3600, 10)])
def test_live_rows_are_found_among_buffered_ones_that_were_the_first_ever_heard(pump, behind, future):
    for at in range(200):
        pump.send(row(NORMAL[at], at - behind - HOURS))
        pump.send(row(FAULTY[at + 200], at - behind))
    assert (pump.status.state, pump.status.tally.set_aside["future"]) == ("anomaly", future)
    assert len(pump.recorded("amps")) == 400


@pytest.mark.parametrize("as_one_message", [True, False])
def test_old_normal_rows_do_not_close_an_alarm(pump, as_one_message):
    stream(pump, FAULTY[:100])
    old = [row(NORMAL[at], at - HOURS) for at in range(200)]
    for payload in [old] if as_one_message else old:
        pump.send(payload)
    pump.wait(4)
    assert (pump.status.state, told(pump.episodes)) == ("anomaly", [LIVE_ALARM])
    stream(pump, FAULTY[100:110])
    assert [each["verdict"] for each in pump.verdicts[-10:]] == ["anomaly"] * 10
    assert len(pump.recorded("amps")) == 310


@pytest.mark.parametrize("order", ["oldest first", "newest first", "a row a second"])
def test_a_fault_during_an_outage_reaches_the_queue_as_late_and_raises_no_live_alarm(pump, order):
    stream(pump, NORMAL[:50])
    pump.time += HOURS
    stream(pump, NORMAL[50:100])
    old = [row((FAULTY if 1100 <= at < 1180 else NORMAL)[at], at) for at in range(1000, 1200)]
    if order == "a row a second":
        for half in (slice(0, 130), slice(130, 200)):
            waiting = iter(old[half])
            both = lambda each, waiting=waiting: pump.send([next(waiting), row(each, pump.time)])  # noqa: E731
            stream(pump, NORMAL[100:300][half], both)
            pump.restart()
    else:
        pump.send(old if order == "oldest first" else old[::-1])
    stream(pump, NORMAL[300:310])
    [episode] = pump.episodes
    assert (told([episode]), episode["open"]) == ([LATE_ALARM], False)
    assert (episode["started"], episode["ended"]) == tuple(iso((START + at) * SECOND) for at in (1100, 1179))
    assert (pump.status.state, pump.status.alarm) == ("normal", False)


def with_fault(first, last):
    return np.vstack([NORMAL[:first], FAULTY[first:last], NORMAL[last:]])


def send_stretch(live, values, column, seconds, *, as_one_message=True):
    records = [row([values[at, column]], at, ["value"]) for at in seconds]
    for payload in [records] if as_one_message else records:
        live.send(payload, f"{TOPIC}/{CHANNELS[column]}")


def send_scan(live, values, second):
    for column in range(4):
        send_stretch(live, values, column, [second], as_one_message=False)


@pytest.mark.parametrize("every", [10, 120])
@pytest.mark.parametrize("how", ["a list a tag", "tag by tag", "in order"])
def test_tags_that_are_sent_now_and_then_give_the_faults_own_episode_and_no_other(tags, every, how):
    values = with_fault(300, 340)
    for end in range(every, 601, every):
        seconds = range(end - every, end)
        tags.time = end
        for second in seconds if how == "in order" else ():
            send_scan(tags, values, second)
        for column in range(4) if how != "in order" else ():
            send_stretch(tags, values, column, seconds, as_one_message=how == "a list a tag")
            tags.turn()
        tags.wait(8)
    [episode] = tags.episodes
    assert (episode["started"], episode["ended"]) == tuple(iso((START + at) * SECOND) for at in (300, 339))
    assert (abs(tags.status.skew) < 2, tags.status.tally.set_aside["late"]) == (True, 0)


def test_one_tags_buffer_after_another_never_takes_the_clock_ahead(tags):
    stream(tags, range(100), lambda at: send_scan(tags, NORMAL, at))
    tags.time = 1000
    for start in range(100, 1000, 100):
        for column in range(4):
            send_stretch(tags, NORMAL, column, range(start, start + 100))
            tags.wait(2)
    assert tags.history().times.max() <= tags.now


@pytest.mark.parametrize("how", ["newest first, slowly", "a tag every five seconds"])
def test_a_late_fault_is_found_however_the_buffer_is_ordered(tags, how):
    values, pending = with_fault(200, 240), list(range(100, 300))
    for second in range(1000, 1070):
        tags.time = second
        send_scan(tags, NORMAL, second)
        if how == "newest first, slowly":
            for _ in range(5 if pending else 0):
                send_scan(tags, values, pending.pop())
        elif second in range(1005, 1025, 5):
            send_stretch(tags, values, second // 5 - 201, pending)
        tags.turn()
    assert [(each["late"], each["started"]) for each in tags.episodes] == [
        (True, iso((START + 200) * SECOND))
    ]


def test_a_buffer_that_drains_a_little_faster_than_real_time_is_no_clock_set_back(pump):
    stream(pump, FAULTY[:100])
    for at in range(200):
        pump.time += 0.7
        pump.send(row(NORMAL[at], at - HOURS))
    assert (told(pump.episodes), pump.status.tally.set_aside["late"]) == ([LIVE_ALARM], 200)


def test_the_verdict_from_before_a_silence_is_not_shown_after_it(tags):
    stream(tags, range(100), lambda at: send_scan(tags, NORMAL, at))
    tags.wait(2)
    tags.time = 500.1
    send_scan(tags, FAULTY, 500)
    assert tags.status.state == "warming_up"


def test_a_monitor_that_gets_only_old_rows_is_stale(pump):
    stream(pump, NORMAL[:100])
    for at in range(0, 2000, 100):
        pump.send([row(NORMAL[each], each - HOURS) for each in range(at, at + 100)])
        pump.wait(1)
    assert (pump.status.state, pump.status.tally.set_aside["late"]) == ("stale", 2000)
    assert "scored as late" in pump.status.detail


@pytest.mark.parametrize("back", [30, 3600, 20 * 365 * 86_400])
def test_a_clock_that_is_set_back_for_good_is_followed(pump, back):
    stream(pump, NORMAL[:100])
    stream(pump, FAULTY[100:200], lambda each: pump.send(row(each, pump.time - back)))
    assert (pump.status.state, pump.status.tally.set_aside["late"]) == ("anomaly", 9)


def test_a_late_part_gets_its_verdict_at_once_and_an_episode_marked_late(tmp_path):
    model = fit_model(monitor(kind="vectors"), [samples(NORMAL)])
    with LiveMonitor(tmp_path, model, kind="vectors") as press:
        stream(press, NORMAL[:5])
        press.send(row(NORMAL[5], press.time - 20))
        press.send(row(FAULTY[6], -HOURS))
        assert [(each["verdict"], each.get("late")) for each in press.verdicts[-2:]] == [
            ("normal", None),
            ("anomaly", True),
        ]
        assert (told(press.episodes), press.status.state) == ([LATE_ALARM], "normal")
        press.send(row(NORMAL[7], HOURS))
        stream(press, NORMAL[8:10])
        assert (len(press.verdicts), press.status.tally.set_aside["future"]) == (10, 1)


@pytest.mark.parametrize(
    "skews", [(0, 300), (0, -300), (-HOURS, 0), (HOURS, 0), (None, HOURS), (-HOURS, None)]
)
@pytest.mark.parametrize("from_the_start", [True, False])
def test_sources_with_different_clocks_meet_in_the_same_steps(tags, skews, from_the_start):
    def send(values):
        for at, (channel, value) in enumerate(zip(CHANNELS, values.tolist(), strict=True)):
            skew = skews[at // 2 if from_the_start or tags.time > 50 else 0]
            second = None if skew is None else tags.time + skew
            tags.send(row([value], second, ["value"]), f"{TOPIC}/{channel}")

    stream(tags, NORMAL[:300], send)
    assert tags.status.state == "normal"
    assert {each["verdict"] for each in tags.verdicts[-150:]} == {"normal"}
    stream(tags, FAULTY[300:320], send)
    assert told(tags.episodes)[-1:] == [LIVE_ALARM]
    assert told(tags.episodes)[:-1] == [] or not from_the_start
    assert len(tags.recorded("temperature")) == len(tags.recorded("flow")) == 320


@pytest.mark.parametrize("away", [2, 400, HOURS])
@pytest.mark.parametrize("has_fault", [True, False])
def test_bare_values_that_queued_are_scored_at_their_usual_pace(tags, away, has_fault):
    stream(tags, NORMAL[:100], lambda each: bare(tags, each))
    tags.restart(away)
    for at in range(100, 500):
        bare(tags, (FAULTY if has_fault and 300 <= at < 340 else NORMAL)[at])
        if at % 90 == 0:
            tags.turn()
    stream(tags, NORMAL[500:600], lambda each: bare(tags, each))
    assert told(tags.episodes) == [PAST_ALARM] * has_fault
    assert (tags.status.state, tags.status.skew) == ("normal", 0)
    assert tags.recorded("amps")[:300] == NORMAL[:300, 2].tolist()
    assert len(tags.verdicts) >= 595
    if has_fault and away > 2:
        assert tags.episodes[0]["started"] in [iso((START + at) * SECOND) for at in (301, 302, 303)]


def test_a_value_that_is_missing_from_a_queue_does_not_shift_the_later_rounds(tags):
    stream(tags, NORMAL[:100], lambda each: bare(tags, each))
    tags.restart(400)
    for at in range(100, 400):
        for channel, value in list(zip(CHANNELS, NORMAL[at].tolist(), strict=True))[at == 150 :]:
            tags.send(value, f"{TOPIC}/{channel}")
    rows = tags.history()
    flow, amps = (rows.times[rows.columns((name,))[:, 0] < ABSENT] for name in ("flow", "amps"))
    assert_array_equal(flow[-200:], amps[-200:])


def test_a_counter_in_a_queue_with_no_times_keeps_its_rate(tmp_path):
    channels, rises = (*CHANNELS, "kwh"), np.random.default_rng(1).normal(5, 0.2, 3000)
    metered = np.column_stack([NORMAL, rises.cumsum()])
    with LiveMonitor(tmp_path, fit_model(monitor(), [samples(metered, channels=channels)])) as pump:
        stream(pump, metered[:100], lambda each: pump.send(row(each, None, channels)))
        pump.restart(200)
        for each in metered[100:300]:
            pump.send(row(each, None, channels))
        stream(pump, metered[300:400], lambda each: pump.send(row(each, None, channels)))
        assert (told(pump.episodes), pump.status.state) == ([], "normal")
        assert sum(each["verdict"] == "normal" for each in pump.verdicts) > 300


def test_a_fast_source_with_no_times_is_not_taken_for_a_queue(tags):
    tags.time = 1000
    stream(tags, NORMAL[:1500], lambda each: bare(tags, each), pace=0.05)
    assert 75 <= len(tags.verdicts) < 85
    assert (tags.status.skew, tags.verdicts[-1]["time"]) == (0, iso((START + 1075) * SECOND))


@pytest.mark.parametrize("gap", [0.0005, 0.1])
def test_a_queue_that_drains_slowly_or_stalls_is_still_put_at_its_pace(tags, gap):
    stream(tags, NORMAL[:100], lambda each: bare(tags, each))
    tags.restart(HOURS)
    for at in range(100, 1500):
        bare(tags, NORMAL[at])
        tags.time += gap
        if at % 200 == 0:
            tags.wait(2)
    assert [each["time"] for each in tags.verdicts[-2:]] == [
        iso((START + at) * SECOND) for at in (1499, 1500)
    ]


def test_a_lone_value_after_a_silence_is_recorded_though_nothing_follows_it(pump):
    pump.send(row(NORMAL[0]))
    pump.wait(1)
    assert pump.recorded("amps") == [NORMAL[0, 2]]


ROWS = st.tuples(
    st.sampled_from([0, 0, 0, 0, 0, 0, -2, -100, -HOURS, 100, HOURS]),
    st.sampled_from([0, 1, 1, 1, 5, 200]),
    st.sampled_from([(1, 1), (1, 1), (1, ABSENT), (ABSENT, 1)]),
    st.sampled_from([0] * 12 + [Flag.UNTIMED, Flag.RETAINED, Flag.HISTORICAL, Flag.REPORT_BY_EXCEPTION]),
)


@settings(max_examples=150)
@given(st.lists(ROWS, min_size=5, max_size=40), st.lists(st.integers(1, 39), max_size=8), st.booleans())
def test_placing_does_not_depend_on_batches_or_restarts(rows, cuts, is_continuous):
    skews, gaps, values, flags = map(np.array, zip(*rows, strict=True))
    received = (START + gaps.cumsum()) * SECOND
    times = received + skews * SECOND * (flags != Flag.UNTIMED)
    rows = Samples(("a", "b"), times, received, values.astype(float), flags.astype(np.uint8))

    def placed(cuts):
        timeline, live, recorded = Timeline(), [], 0
        for at in np.split(np.arange(len(rows)), sorted(cuts)):
            timeline = unpack(pack(timeline), Timeline)
            found = place(timeline, rows.take(at), SECOND, is_continuous=is_continuous)
            live += np.column_stack([found.live.times, found.live.flags, found.live.values]).tolist()
            recorded += len(found.recorded)
        assert recorded == len(rows)
        return live

    assert_array_equal(placed(cuts), placed([]))
    assert_array_equal(placed(range(len(rows))), placed([]))


EVENTS = ("old row", "old rows", "repeat", "tomorrow", "restart", "reload", "crash", "outage", "queue")


@pytest.mark.parametrize("seed", range(24))
def test_no_reading_is_lost_and_no_faulty_live_row_is_normal(tmp_path, pump_model, seed):
    """Late, repeated, skewed and untimed rows, with restarts and reloads, all through a fault."""
    rng = np.random.default_rng(seed)
    is_apart, skew = seed % 2, (0, None, HOURS, -HOURS, "two clocks", "some untimed")[seed // 2 % 6]
    skews = {"two clocks": [0, 0, 600, 600], "some untimed": [-HOURS, -HOURS, None, None]}.get(
        skew, [skew] * 4
    )
    sent, last, fresh = [], [], iter(range(len(NORMAL)))

    def send(source, second, *, is_live=True):
        values = source[next(fresh)]
        seconds = [None if each is None else second + each for each in skews]
        messages = [(row(values, seconds[0]), TOPIC)]
        if is_apart:
            pairs = zip(CHANNELS, values, seconds, strict=True)
            messages = [(row([value], at, ["value"]), f"{TOPIC}/{name}") for name, value, at in pairs]
        # Only a time shows that a row is old, or a repeat.
        dated = [each for each in messages if "timestamp_ms" in each[0]]
        for payload, topic in messages if is_live else dated:
            live.send(payload, topic)
            sent.extend([values[0]] if topic in (TOPIC, f"{TOPIC}/flow") else [])
        last[:] = dated

    with LiveMonitor(tmp_path, pump_model, topic=f"{TOPIC}/+" if is_apart else TOPIC) as live:
        for step in range(260):
            source = NORMAL if step < 100 else FAULTY
            if step == 102:
                before_the_fault = len(live.verdicts)
            live.time = round(live.time) + 1
            send(source, live.time)
            event = rng.choice(EVENTS) if 40 < step < 210 and rng.random() < 0.15 else None
            if event in ("old row", "old rows"):
                start = live.time - rng.integers(200, HOURS)
                for at in range(1 if event == "old row" else 70):
                    send(NORMAL, start + at, is_live=False)
            elif event == "repeat":
                for payload, topic in last:
                    live.send(payload, topic)
            elif event == "tomorrow" and not is_apart:
                send(NORMAL, live.time + 86_400, is_live=False)
            elif event in ("restart", "reload"):
                live.restart(1 if event == "reload" else 30, session_kept=rng.random() < 0.7)
            elif event == "crash":
                live.crash()
            elif event == "outage":
                live.time += rng.integers(20, 600)
            elif event == "queue":
                since = live.time
                live.restart(50)
                for at in range(1, 50):
                    send(source, since + at)
            if rng.random() < 0.3:
                live.turn()
        live.wait(1)
        assert sorted(live.recorded("flow")) == sorted(sent)
        assert "normal" not in {each["verdict"] for each in live.verdicts[before_the_fault:]}
        assert (live.status.state, told(live.episodes)) == ("anomaly", [LIVE_ALARM])
