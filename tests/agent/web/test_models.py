"""The Models pages and the logbook's card, over retrains of a simulated fleet of pumps."""

import shutil
from typing import get_args

import pytest
from msgspec import structs
from playwright.sync_api import expect

from offnominal_agent.clock import now
from offnominal_agent.core.samples import DAY
from offnominal_agent.core.timestamps import iso
from offnominal_agent.queries import next_steps
from offnominal_agent.store import logbook, training_records
from offnominal_agent.store.training_records import Baselines, Declared, NextStep
from offnominal_training.retrain.job import retrain_all
from tests.agent.web.desk import Desk
from tests.support import plant
from tests.support.recording import Recording, alarms, at, running

WARM = (200, 500, "temperature", 5)
FLEET = plant.monitor(topic="plant/{asset}", options={"steps": 30})


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    """Asset a has learned a label, and the candidate of b was refused. The pump has no history."""
    folder = tmp_path_factory.mktemp("fleet")
    history = plant.write_csv(folder / "normal.csv", plant.readings(800), -800)
    with Recording(folder / "data", structs.replace(FLEET, history=history), "fleet") as fleet:
        fleet.fit()
    with Recording(folder / "data", FLEET, "fleet.a") as a, Recording(folder / "data", FLEET, "fleet.b") as b:
        a.label(alarms(a.record(running(600, 0, WARM))), "normal")
        normal, fault = alarms(b.record(running(1400, 0, WARM, (900, 1200, "temperature", 5))))
        b.label([normal], "normal")
        b.label([fault], "fault")
        list(retrain_all(a.config))
        list(retrain_all(structs.replace(a.config, monitors={"pump": plant.monitor()})))
    return folder / "data"


@pytest.fixture
def desk(retrained, tmp_path):
    shutil.copytree(retrained, tmp_path / "data")
    made = Desk(tmp_path)
    made.config.monitors["fleet"] = FLEET
    for name in ("fleet.a", "fleet.b"):
        made.watch(name)
    with made.database:
        yield made


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_wildcard_monitor_shows_the_outcome_and_the_baseline_of_each_asset(desk, page):
    page.goto("/models/fleet")
    expect(page.locator(".asset")).to_contain_text(["Promoted", "Refused"])
    press(page, "Declare a new baseline")
    expect(page.locator("#baseline")).to_contain_text("of 2 assets")
    expect(page.locator(".asset")).to_contain_text(["Baseline from", "Baseline from"])
    assert [each.monitor for each in logbook.entries(desk.database)] == ["fleet.a", "fleet.b"]
    press(page, "Withdraw")
    expect(page.locator("#baseline")).to_be_empty()
    assert logbook.entries(desk.database) == []

    page.goto("/models")
    rows = page.locator("tr", has_text="fleet")
    expect(rows).to_contain_text(["Each asset is retrained", "Promoted", "Refused"])


def test_a_shared_model_is_scoring_only_while_an_asset_uses_it(desk, client):
    fleet = client.get("/api/models/fleet").json()
    shared = fleet["current"]
    assert [each["last_retrain"]["standing"] for each in fleet["assets"]] == ["promoted", "refused"]
    desk.watch("fleet", "assets", model=shared)
    assert "Scoring now" not in client.get("/models/fleet").text
    desk.watch("fleet.b", model=shared)
    assert "Scoring now" in client.get("/models/fleet").text


def test_a_baseline_from_2072_is_refused_and_one_that_was_stored_can_be_withdrawn(desk, page):
    page.goto("/models/fleet.a")
    page.get_by_label("From (empty for now)").fill("2072-03-02T14:00")
    press(page, "Declare a new baseline")
    expect(page.get_by_text("That time is in the future")).to_be_visible()
    assert training_records.repairs(desk.database, "fleet.a") == []

    since = at(0) + 46 * 365 * DAY
    mistake = Declared(at=now(), since=since, until=since + DAY, who="test")
    with desk.database.writing():
        training_records.set_baselines(desk.database, "fleet.a", Baselines(mistake))
    list(retrain_all(desk.config, ("fleet.a",)))
    page.reload()
    expect(page.locator("#retraining")).to_contain_text("The baseline begins at 2072")
    expect(page.locator(".advice")).to_contain_text("press “Withdraw”")
    press(page, "Withdraw")
    expect(page.locator("#baseline")).to_be_empty()
    [(_, outcome, _)] = retrain_all(desk.config, ("fleet.a",))
    assert "nothing new" in outcome.reason


def test_a_rollback_and_a_forced_promotion_change_what_the_outcome_says(page):
    outcome = page.locator("#retraining")
    page.goto("/models/fleet.a")
    expect(outcome).to_contain_text("Promoted")
    press(page, "Roll back to this")
    expect(outcome).to_contain_text("Rolled back")
    expect(outcome).not_to_contain_text("Promoted")

    page.goto("/models/fleet.b")
    expect(outcome).to_contain_text("Refused")
    expect(outcome).to_contain_text("It must catch every labelled fault")
    expect(outcome).to_contain_text("press “Promote anyway”")
    expect(page.locator(".checks")).to_contain_text("It must take 75%")
    press(page, "Promote anyway")
    expect(outcome).to_contain_text("Promoted anyway")
    expect(page.locator(".advice")).to_have_count(0)


def test_a_failure_gives_its_cause_and_no_command(client):
    text = client.get("/models/pump").text
    assert "It has no history." in text and "Put the cause right" in text
    assert "offnominal run" not in text and "offnominal-train" not in text
    assert "offnominal run" in client.get("/api/models/pump").json()["last_retrain"]["reason"]


def test_every_next_step_names_buttons_on_the_page_and_commands_in_a_terminal():
    for step in get_args(NextStep):
        [on_page], [in_terminal] = next_steps.on_page([step]), next_steps.in_terminal([step], "pump", "1")
        assert "offnominal" not in on_page and "press" not in in_terminal


def test_the_card_records_the_kind_that_was_pressed_and_lists_it_until_it_is_retracted(desk, page):
    page.goto("/monitors/fleet.a")
    page.get_by_label("What was done, or what failed").fill("<b>seal</b>")
    page.keyboard.press("Enter")
    page.get_by_label("When (empty for now)").fill("2026-03-01T14:00")
    press(page, "Record a missed failure")
    expect(page.get_by_text("Recorded. The next retrain uses it.")).to_be_visible()
    assert [(each.kind, each.note) for each in logbook.entries(desk.database)] == [("missed", "<b>seal</b>")]
    entries = page.locator("#logbook-entries")
    expect(entries).to_contain_text("Missed failure 2026-03-01 14:00")
    expect(entries).to_contain_text("<b>seal</b>")
    press(page, "Retract")
    expect(entries).to_contain_text("No repair or missed failure is recorded.")


def test_entries_are_recorded_listed_retracted_and_audited(client):
    given = {"kind": "repair", "time": iso(at(5)), "note": "new seal"}
    entry = client.post("/api/logbook/fleet.a", json=given).json()
    assert entry == given | {"id": 1, "monitor": "fleet.a", "who": "local"}
    assert client.post("/api/logbook/fleet.a", json=given).status_code == 409
    listed = [client.get(f"/api/logbook{path}").json() for path in ("", "/fleet", "/fleet.a", "/fleet.b")]
    assert listed == [[entry], [entry], [entry], []]

    assert [client.post("/api/retract", json={"id": 1}).status_code for _ in range(2)] == [200, 404]
    trail = [
        (each["action"], each["after"]["at"], each["after"]["note"])
        for each in client.get("/api/audit?limit=2").json()
    ]
    assert trail == [(action, given["time"], "new seal") for action in ("retract", "repair")]


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("logbook/fleet", {"kind": "repair"}, "several machines"),
        ("logbook/fleet.typo", {"kind": "repair"}, "no monitor"),
        ("logbook/fleet.a", {"kind": "missed", "time": "9999-01-01"}, "in the future"),
        ("logbook/fleet.a", {"kind": "missed", "time": "0026-03-02"}, "more than 20 years ago"),
        ("baselines/fleet", {"length": "0"}, "must last some time"),
        ("withdraw/fleet", {}, "no baseline"),
    ],
)
def test_a_bad_entry_is_refused_with_the_reason(desk, client, path, body, words):
    assert words in client.post(f"/api/{path}", json=body).json()["error"]
    assert logbook.entries(desk.database) == []
