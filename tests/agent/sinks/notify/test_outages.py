import pytest

from offnominal_agent.clock import now
from offnominal_agent.config import Duration
from offnominal_agent.core.samples import HOUR, MINUTE
from offnominal_agent.queries.status import ProcessStatus
from offnominal_agent.store import notifications, shelving


def test_silence_is_told_once_across_a_restart_and_so_is_its_end(box):
    box.show("normal")
    box.wait(60)
    box.show("stale", detail="nothing new since 10:00")
    assert box.wait(110) == []
    assert box.wait(60) == ["Stopped watching: pump"]
    assert "Cause: nothing new since 10:00.\nhttps://edge.plant.example/monitors/pump" in box.last
    assert box.start().wait(300) == []
    box.show("warming_up")
    assert box.wait(100) == []
    box.show("normal")
    assert box.wait(120) == ["Watching again: pump"]


@pytest.mark.parametrize(
    ("state", "fields"),
    [
        ("machine_off", {}),
        ("stale", {"was_off": True}),
        ("warming_up", {}),
        ("unknown_mode", {}),
        ("no_model", {"model": None}),
        ("waiting", {"stale_after": 30 * MINUTE}),
    ],
)
def test_a_machine_that_is_off_and_states_that_pass_are_not_told(box, state, fields):
    box.show(state, **fields)
    assert box.wait(500) == []


def test_a_machine_that_was_off_is_missed_after_days_of_silence(box):
    box.show("stale", was_off=True, last_sample=now() - 100 * HOUR)
    assert box.wait(200) == ["Stopped watching: pump"]


def test_a_monitor_that_loses_its_model_has_stopped(box):
    box.show("normal")
    box.wait()
    box.show("no_model", model=None)
    assert box.wait(200) == ["Stopped watching: pump"]


def test_short_gaps_are_passed_over_unless_nothing_is_scored_between_them(box):
    for between, expected in (("normal", []), ("warming_up", ["Stopped watching: pump"])):
        for state in ("stale", between) * 4:
            box.show(state)
            box.wait(60)
        assert box.hook.titles == expected


def test_a_slow_start_is_no_outage(box):
    box.agent.processes = {"sensors": ProcessStatus()}
    box.show("worker_down")
    assert box.wait(300) == []


def test_the_loss_of_the_broker_is_one_message_for_a_thousand_monitors(box):
    names = [f"fleet.{number}" for number in range(1000)]
    box.agent.broker.connected, box.agent.broker.problem = False, "refused"
    box.show("stale", *names, detail="nothing new since 2026-03-02T08:00:00Z")
    assert box.wait(200) == ["1,000 monitors stopped watching: fleet.0, fleet.1, fleet.2 and 997 more"]
    assert "Cause: the broker is not connected (refused)." in box.last
    assert box.last.count("the broker is not connected") == 1
    box.agent.broker.connected, box.agent.broker.problem = True, None
    box.show("normal", *names)
    assert box.wait(60) == ["1,000 monitors watching again: fleet.0, fleet.1, fleet.2 and 997 more"]


def test_an_outage_waits_for_its_shelf_and_is_forgotten_with_its_asset(box):
    shelving.shelve(box.database, "fleet", Duration(300), "ann")
    box.show("stale", "fleet.a")
    assert box.wait(280) == []
    assert box.wait(60) == ["Stopped watching: fleet.a"]
    box.show("normal")
    assert box.wait(60) == []
    assert notifications.outages(box.database) == {}
