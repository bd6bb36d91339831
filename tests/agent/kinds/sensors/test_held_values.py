"""What was heard before an absence is not believed after it, and nor is a run condition that fell silent."""

import numpy as np
import pytest

from offnominal_agent.config import Condition
from offnominal_agent.core.samples import SECOND, word_code
from offnominal_agent.formats.sparkplug.schema import Payload
from offnominal_agent.store import forget_requests
from tests.support.live import FAULTY, LATE_ALARM, LIVE_ALARM, NORMAL, LiveMonitor, row, stream, told
from tests.support.models import fit_model
from tests.support.plant import CHANNELS, monitor, samples

WITH_SETPOINT = (*CHANNELS, "setpoint")
RUN_WHEN = Condition.parse("state == RUN")
DOUBLE = 10


@pytest.fixture(scope="module")
def setpoint_model():
    return fit_model(
        monitor(), [samples(np.column_stack([NORMAL, np.full(3000, 50)]), channels=WITH_SETPOINT)]
    )


@pytest.fixture(scope="module")
def running_model():
    history = np.column_stack([NORMAL, np.full(3000, word_code("RUN"))])
    rows = samples(history, channels=(*CHANNELS, "state"))
    rows.words[word_code("RUN")] = "RUN"
    return fit_model(monitor(run_when=RUN_WHEN), [rows])


@pytest.fixture
def mixer(tmp_path, setpoint_model):
    """Its setpoint is sent on change."""
    with LiveMonitor(tmp_path, setpoint_model) as live:
        live.send(row([50], 0, ["setpoint"]))
        stream(live, NORMAL[:60])
        assert live.status.state == "normal"
        yield live


def test_a_value_sent_on_change_is_awaited_after_an_absence_and_is_no_instrument_fault(mixer):
    mixer.restart()
    stream(mixer, NORMAL[60:160])
    assert (mixer.status.state, mixer.episodes) == ("waiting", [])
    assert mixer.status.detail.startswith("setpoint may have changed unheard")
    assert {(each["verdict"], each["reason"]) for each in mixer.verdicts[-95:]} == {("unknown", "waiting")}


@pytest.mark.parametrize("how", ["changed", "retained", "retained with no time", "repeated"])
def test_a_value_that_is_heard_again_ends_the_wait(mixer, how):
    mixer.restart(3 * 3600)
    second = {"changed": mixer.time, "retained with no time": None}.get(how, 0)
    mixer.send(row([50], second, ["setpoint"]), retained=how.startswith("retained"))
    stream(mixer, NORMAL[60:160])
    assert (mixer.status.state, mixer.episodes) == ("normal", [])


def test_the_other_channels_can_raise_an_alarm_meanwhile_but_cannot_end_one(mixer):
    mixer.restart()
    stream(mixer, [*NORMAL[60:110], *FAULTY[110:130]])
    assert mixer.status.state == "anomaly"
    stream(mixer, NORMAL[130:300])
    assert (told(mixer.episodes), mixer.status.alarm) == ([LIVE_ALARM], True)


def test_a_value_that_stays_unheard_for_its_hold_time_is_an_instrument_fault(mixer):
    mixer.restart()
    stream(mixer, np.vstack([NORMAL, NORMAL[:700]]))
    assert (mixer.status.state, mixer.status.faulty_channels) == ("degraded", ["setpoint"])


def test_whole_rows_lose_no_verdict_to_a_restart(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model) as pump:
        stream(pump, NORMAL[:60])
        pump.restart(0.2)
        assert pump.status.state == "normal"
        stream(pump, NORMAL[60:70])
        assert [each["verdict"] for each in pump.verdicts[40:]] == ["normal"] * 30


@pytest.mark.parametrize("said", ["RUN", "STOP"])
def test_the_run_condition_is_awaited_after_an_absence(tmp_path, running_model, said):
    with LiveMonitor(tmp_path, running_model, run_when=RUN_WHEN) as pump:
        pump.send({"state": said})
        stream(pump, NORMAL[:60])
        pump.restart()
        stream(pump, NORMAL[60:100])
        assert (pump.status.state, pump.status.detail[:9]) == ("waiting", "state may")
        pump.send({"state": "RUN"})
        stream(pump, NORMAL[100:200])
        assert (pump.status.state, pump.episodes) == ("normal", [])


@pytest.mark.parametrize(
    ("is_periodic", "speed", "state"),
    [(True, 0, "bad_input"), (False, 1, "bad_input"), (False, 0, "machine_off")],
)
def test_a_run_condition_that_says_stop_and_falls_silent_is_a_fault_unless_the_stop_is_plain(
    tmp_path, running_model, is_periodic, speed, state
):
    with LiveMonitor(tmp_path, running_model, run_when=RUN_WHEN) as pump:
        for at in range(60):
            extra = {"state": "STOP" if at == 59 else "RUN"} if is_periodic or at in (0, 59) else {}
            stream(pump, [NORMAL[at]], lambda each, extra=extra: pump.send(row(each, pump.time) | extra))
        stream(pump, NORMAL[60:400] * [speed, speed, speed, 1] + NORMAL[60:400] * 1e-6)
        assert pump.status.state == state
        assert pump.status.faulty_channels == ["state"] * (state == "bad_input")
        pump.send({"state": "RUN"})
        stream(pump, NORMAL[400:500])
        assert (pump.status.state, pump.status.open) == ("normal", {})


@pytest.fixture
def switched(tmp_path, running_model):
    with LiveMonitor(tmp_path, running_model, run_when=RUN_WHEN) as live:
        yield live


def say(live, state, second, **marks):
    live.send(row([state], second, ["state"]), **marks)


def test_a_fault_that_queued_ahead_of_the_retained_run_condition_alarms(switched):
    say(switched, "RUN", 0)
    stream(switched, NORMAL[:60])
    switched.restart(200)
    for at in range(60, 260):
        switched.send(row((FAULTY if 150 <= at < 180 else NORMAL)[at], at + 1))
    assert told(switched.episodes) == [LIVE_ALARM]
    assert "normal" not in {each["verdict"] for each in switched.verdicts[-190:]}


def test_late_rows_are_scored_with_a_run_condition_that_did_not_change(switched):
    say(switched, "RUN", 0)
    switched.time = 1000
    stream(switched, NORMAL[:60])
    switched.send([row((FAULTY if 150 <= at < 180 else NORMAL)[at], at) for at in range(60, 260)])
    stream(switched, NORMAL[60:70])
    assert told(switched.episodes) == [LATE_ALARM]


def test_a_start_that_is_heard_late_counts_once_the_buffer_is_through(switched):
    say(switched, "STOP", 0)
    stream(switched, NORMAL[:200] * [0, 0, 0, 1])
    say(switched, "RUN", 100)
    stream(switched, FAULTY[:120])
    assert switched.status.state == "anomaly"


def test_a_run_condition_with_a_slow_heartbeat_is_no_fault_at_a_stop(switched):
    for minute in range(15):
        say(switched, "RUN" if minute < 12 else "STOP", switched.time + 0.5)
        stream(switched, NORMAL[60 * minute :][:60] * (1 if minute < 12 else [0, 0, 0, 1]))
    assert (switched.status.state, told(switched.episodes)) == ("machine_off", [])


@pytest.mark.parametrize("skew", [0, -120, 7200])
def test_a_value_repeated_with_the_time_of_its_last_change_is_held_and_sets_no_clock(
    tmp_path, setpoint_model, skew
):
    with LiveMonitor(tmp_path, setpoint_model) as live:
        unchanged = row([50], -3 * 86_400, ["setpoint"])
        stream(live, NORMAL[:100], lambda each: live.send([unchanged, row(each, live.time + skew)]))
        assert (live.status.state, live.status.skew) == ("normal", pytest.approx(skew, abs=1))


class Node:
    """A Sparkplug node with the pump as its one device."""

    def __init__(self, live):
        self.live, self.skew = live, 0

    def send(self, kind, metrics=(), second=None):
        stamp = self.live.now // 1000 + 1000 * (self.skew if second is None else second)
        topic = f"spBv1.0/plant/{kind}/gw1" + "/pump" * (kind[0] == "D")
        self.live.send(Payload(timestamp=stamp, metrics=metrics).SerializeToString(), topic)

    def birth(self, aliases=(0, 1, 2, 3)):
        self.aliases = aliases
        self.send("NBIRTH")
        triples = zip(CHANNELS, aliases, NORMAL[0].tolist(), strict=True)
        self.send(
            "DBIRTH", [{"name": n, "alias": a, "datatype": DOUBLE, "double_value": v} for n, a, v in triples]
        )

    def data(self, values, second=None, **more):
        pairs = zip(self.aliases, values.tolist(), strict=True)
        self.send(
            "DDATA", [{"alias": alias, "double_value": value, **more} for alias, value in pairs], second
        )


@pytest.fixture
def node(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model, topic="spBv1.0/plant/+/gw1/pump") as live:
        node = Node(live)
        node.birth()
        stream(live, NORMAL[:60], node.data)
        assert live.status.state == "normal"
        yield node


def test_aliases_are_not_believed_after_a_restart_until_a_birth(node):
    live = node.live
    live.restart()
    node.aliases = (3, 2, 1, 0)
    stream(live, NORMAL[60:65], node.data)
    assert (live.status.state, live.status.tally.refused["waiting_for_birth"]) == ("waiting", 5)
    stream(live, NORMAL[65:90], node.data)
    assert (live.status.state, "waiting for birth" in live.status.detail) == ("stale", True)
    node.birth((3, 2, 1, 0))
    stream(live, NORMAL[90:150], node.data)
    assert (live.status.state, live.episodes, max(live.recorded("amps")) < 14) == ("normal", [], True)


@pytest.mark.parametrize("session_kept", [True, False])
def test_a_node_that_does_not_return_with_the_broker_is_stale_and_gets_no_verdicts(node, session_kept):
    live = node.live
    live.restart(5, session_kept=session_kept)
    before = len(live.verdicts)
    assert live.status.state == "waiting"
    live.wait(60)
    assert live.status.state == "stale"
    assert "normal" not in {each["verdict"] for each in live.verdicts[before:]}


def test_a_node_that_is_reborn_with_another_clock_is_watched_at_once(node):
    node.send("NDEATH")
    node.live.wait(20)
    node.skew = 1000 - node.live.now // SECOND
    node.birth()
    stream(node.live, FAULTY[:50], node.data)
    assert (node.live.status.state, node.live.status.tally.set_aside["late"]) == ("anomaly", 0)


@pytest.mark.parametrize(
    ("skew", "state"), [(0, "anomaly"), (-100, "anomaly"), (-86_400, "waiting"), (86_400, "stale")]
)
def test_a_lone_change_by_any_clock_never_leaves_the_state_normal(node, skew, state):
    node.live.wait(150)
    node.data(NORMAL[60] * 3, skew)
    node.live.wait(15)
    assert node.live.status.state == state


def test_historical_metrics_are_scored_apart(node):
    for at in range(200):
        node.data((FAULTY if 100 <= at < 130 else NORMAL)[at], at - 3600, is_historical=True)
    stream(node.live, NORMAL[60:70], node.data)
    assert (told(node.live.episodes), node.live.status.state) == ([LATE_ALARM], "normal")


def test_a_silent_node_is_asked_for_its_births_after_an_absence_until_it_answers(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model, topic="spBv1.0/plant/+/gw1/pump", request_rebirth=True) as live:

        def requests_after(seconds):
            live.time += seconds
            live.turn()
            return sum(each.topic == "spBv1.0/plant/NCMD/gw1" for each in live.published)

        Node(live).birth()
        assert requests_after(1) == 0
        live.restart()
        assert [requests_after(seconds) for seconds in (0, 200, 200)] == [1, 1, 2]
        Node(live).birth()
        assert requests_after(400) == 2


def test_a_device_that_is_forgotten_does_not_come_back_at_its_nodes_death(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model, topic="spBv1.0/plant/+/gw1/{asset}") as live:
        Node(live).birth()
        live.turn()
        with live.database.writing():
            forget_requests.add(live.database, "pump.pump", "test")
        live.runner.refresh()
        live.turn()
        Node(live).send("NDEATH")
        live.turn()
        assert [each.name for each in live.runner.statuses()] == ["pump"]
