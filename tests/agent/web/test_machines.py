"""The overview, a machine's page, its sisters, and the report."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from offnominal_agent.cli import main
from offnominal_agent.clock import now
from offnominal_agent.config import Duration
from offnominal_agent.core.samples import DAY, HOUR, MINUTE, SECOND
from offnominal_agent.core.summaries import DayCover, HourMean
from offnominal_agent.queries.status import Tally
from offnominal_agent.store import labels, logbook, shelving, summaries
from tests.agent.web.desk import episode
from tests.support.commands import output
from tests.support.plant import START


def record_hours(desk, name, hours, offset=0.0, seed=0, expected_offset=0.0):
    noise = np.random.default_rng(seed).normal(0, 0.2, (hours, 2))
    load = 50 + 5 * np.sin(np.arange(hours) / 4)[:, None] * np.ones(2)
    actual, expected = np.add(load + noise, [offset, 0]), np.add(load, [expected_offset, 0])
    first = now() // HOUR - hours + 1
    means = [HourMean(first + at, ("<oil>", "rpm"), actual[at], expected[at]) for at in range(hours)]
    desk.watch(name)
    with desk.database.writing():
        summaries.save(desk.database, name, means, {})


def days_ago(days, verdict="anomaly", **fields):
    return episode(verdict, second=round(now() / SECOND - START - days * 86_400), **fields)


def label(desk, saved, name, kind=None):
    labels.label_as_seen(desk.database, saved.id, labels.Label(name, kind), "ann", None)


def tiles(client):
    return {word: int(count) for count, word in re.findall(r"<b>(\d+)</b>([\w ]+)</a>", client.get("/").text)}


def test_a_stopped_machines_alarm_is_counted_and_a_shelved_one_is_not(desk, client):
    desk.watch("pump", "machine_off", open={"anomaly": 1})
    desk.watch("pump-2", "anomaly", open={"anomaly": 1})
    assert (tiles(client)["Alarm"], tiles(client)["Not watching"]) == (2, 1)
    shelving.shelve(desk.database, "pump-2", Duration(60), "ann")
    assert (tiles(client)["Alarm"], tiles(client)["Shelved"]) == (1, 1)
    assert "/monitors/pump-2" not in client.get("/?state=anomaly").text


def test_the_overview_is_in_order_of_attention_and_says_why(desk, client):
    desk.watch("fleet.off", "machine_off", attention=0)
    desk.watch("fleet.worn", attention=30, attention_reason="It has had 14 episodes on gen in 11 weeks.")
    desk.watch("fleet.down", "worker_down", attention=3, attention_reason="It has had episodes lately.")
    names = [each["name"] for each in client.get("/api/monitors").json()]
    assert names == ["fleet.down", "fleet.worn", "fleet.off", "pump"]
    assert "14 episodes on gen" in client.get("/").text and "not being watched" in client.get("/").text


def test_an_assets_page_shows_its_monitors_messages_and_refusals(desk, client):
    tally = Tally(received=1234, refused={"bad_json": 2}, examples={"bad_json": "it is cut off"})
    desk.watch("fleet", "assets", tally=tally)
    desk.watch("fleet.a")
    assert all(text in client.get("/monitors/fleet.a").text for text in ("1,234", "it is cut off"))


def test_the_shelving_form_tells_the_truth_about_a_shared_shelf_and_follows_its_end(desk, page):
    desk.watch("fleet.a")
    for name in ("fleet", "fleet.a"):
        shelving.shelve(desk.database, name, Duration(600), "ann")
    page.goto("/monitors/fleet.a")
    page.get_by_role("button", name="End the shelving").click()
    expect(page.locator("#toast")).to_contain_text("still shelved with fleet")
    shelving.shelve(desk.database, "fleet.a", Duration(600), "bob")
    expect(page.get_by_role("button", name="End the shelving")).to_be_visible()


def test_a_channel_is_plotted_over_a_year_with_episodes_labels_and_repairs(desk, client):
    record_hours(desk, "pump", 24 * 366, offset=3)
    label(desk, saved := desk.save(days_ago(200)), "fault", "bearing")
    logbook.record(desk.database, "pump", "repair", now() - 190 * DAY, "ann", "<new> bearing")
    year, month = (
        re.search(r'id="channel-plots".*?</div>', client.get(f"/monitors/pump?days={days}").text, re.DOTALL)[
            0
        ]
        for days in (366, 30)
    )
    marks = (f'href="/episodes/{saved.id}"', "Fault: bearing", "Repair: &lt;new&gt; bearing")
    assert "&lt;oil&gt; less expected" in year and all(mark in year and mark not in month for mark in marks)
    hours = client.get("/api/channels/pump", params={"channel": "<oil>", "days": 2}).json()["hours"]
    assert np.mean([hour["actual"] - hour["expected"] for hour in hours]) == pytest.approx(3, abs=0.1)
    assert client.get("/monitors/pump?channel=other").status_code == 404


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [3, 12])
def test_only_the_asset_that_differs_from_its_sisters_is_named(desk, client, count, seed):
    for number in range(count):
        record_hours(desk, f"fleet.{number}", 100, seed=100 * seed + number)
    assert client.get("/api/sisters/fleet").json() == []
    record_hours(desk, "fleet.1", 100, offset=-2, seed=100 * seed + 1)
    [found] = client.get("/api/sisters/fleet").json()
    assert (found["monitor"], found["channel"], found["by"]) == (
        "fleet.1",
        "<oil>",
        pytest.approx(-2, abs=0.2),
    )
    assert re.search(r"1: &lt;oil&gt; is [\d.]+ below its sisters", client.get("/sisters/fleet").text)


def test_sisters_that_were_never_alike_are_each_held_against_their_own_model(desk, client):
    for number, level in enumerate((0, 10, 20, 30)):
        record_hours(desk, f"fleet.{number}", 100, level + 3 * (number == 2), number, expected_offset=level)
    [found] = client.get("/api/sisters/fleet").json()
    assert (found["monitor"], found["of"]) == ("fleet.2", "departure")


@pytest.fixture
def month(desk):
    """Of ten whole days, eight were watched and one was a stop."""
    today = now() // DAY
    days = {
        today - ago: DayCover((today - ago) * DAY, 86_400 * (ago > 2), 86_400 * (ago == 2))
        for ago in range(1, 11)
    }
    with desk.database.writing():
        summaries.save(desk.database, "pump", [], days)
    for days_before, name in ((9, "fault"), (8, "fault"), (4, "normal"), (3, None), (60, "normal")):
        saved = desk.save(days_ago(days_before))
        waited = (now() - days_before * MINUTE, saved.id)
        desk.database.execute("UPDATE episodes SET alarm_recorded = ? WHERE id = ?", *waited)
        if name:
            label(desk, saved, name, "<b>seal" if name == "fault" else None)
    logbook.record(desk.database, "pump", "repair", now() - 6 * DAY, "ann", "")
    logbook.record(desk.database, "pump", "missed", now() - 2 * DAY, "ann", "Belt snapped")
    return {"until": f"{np.datetime64(today, 'D')}T00:00Z"}


def test_the_report_gives_each_figure_for_its_period(client, month):
    report = client.get("/api/report", params=month | {"monitor": "pump"}).json()
    assert report["total"] == {
        "name": "pump",
        "watched_seconds": 8 * 86_400,
        "off_seconds": 86_400,
        "unwatched_seconds": 86_400,
        "caught": 1,
        "missed": 1,
        "warning_seconds": pytest.approx(3 * 86_400, abs=60),
        "alarms": 4,
        "false_alarms": 1,
        "sensor_alarms": 0,
        "unlabelled_alarms": 1,
        "acknowledge_seconds": pytest.approx(8 * 60, abs=30),
        "unacknowledged": 1,
    }
    unseen = client.get("/api/report", params={"monitor": "pump-2"}).json()["total"]
    assert (unseen["watched_seconds"], unseen["unwatched_seconds"]) == (
        0,
        pytest.approx(10.5 * 86_400, abs=43_200),
    )
    assert client.get("/report?since=2030-01-02&until=2030-01-01T00:00").status_code == 400


def total(client, **asked):
    return client.get("/api/report", params=asked).json()["total"]


def test_time_counts_only_while_a_machine_was_in_service_and_by_its_own_clock(desk, client, month):
    today = now() // DAY
    assert total(client, since="2001-01-01", until="2001-01-31")["unwatched_seconds"] == 0
    with desk.database.writing():
        for name, day in (("fleet.gone", today - 5), ("pump-2", today - 900)):
            summaries.save(desk.database, name, [], {day: DayCover(day * DAY, 86_400)})
        left = "UPDATE monitor_days SET recorded = ? WHERE monitor = 'fleet.gone'"
        desk.database.execute(left, (today - 4) * DAY)
    report = client.get("/api/report").json()
    seconds = {
        each["name"]: (each["watched_seconds"], each["unwatched_seconds"]) for each in report["machines"]
    }
    assert (seconds["fleet.gone"], seconds["pump-2"]) == ((86_400, 0), (0, 0))
    assert "pump-2 is dated" in report["notes"][0]


def test_a_later_note_is_no_later_answer_and_kinds_tell_faults_apart(desk, client, month, monkeypatch):
    before = total(client)
    monkeypatch.setattr(labels, "now", lambda: now() + DAY)
    for kind, caught in (("<B>Seal", 1), (None, 1), ("winding", 2)):
        for number in (2, 3):
            decision = labels.Label("fault", kind) if number == 2 else labels.Label("normal", note="later")
            labels.label_as_seen(desk.database, number, decision, "ann", desk.database.revision())
        assert total(client)["caught"] == caught
    assert total(client)["acknowledge_seconds"] == before["acknowledge_seconds"]


def test_the_end_of_a_period_takes_in_its_day_however_it_is_spelled(client, month):
    ends = {client.get(f"/api/report?until={day}").json()["until"] for day in ("2026-12-31", "20261231")}
    assert len(ends) == 1
    assert total(client, since="0002-01-01", until="9999-12-31")["alarms"] == 5
    assert client.get("/report?until=0001-01-02").status_code == 400


def test_the_report_of_a_large_plant_prints_on_one_sheet(desk, page, month):
    for number in range(40):
        label(
            desk, desk.save(days_ago(2), f"fleet.{'a long name ' * 9}{number}"), "fault", "leak " * 39 + "x"
        )
    page.goto("/report")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


def test_the_command_gives_the_same_figures_and_a_file_that_stands_alone(desk, client, month, tmp_path):
    config = tmp_path / "offnominal.toml"
    config.write_text('[monitors.pump]\ntopic = "a"\ndetector = "rapp"\n')
    command = ("report", "pump", "-c", config, "--until", month["until"])
    served = client.get("/api/report", params=month | {"monitor": "pump"}).json()
    assert json.loads(output(main, *command, "--json")) == served
    assert "88.9%" in output(main, *command, "-o", tmp_path / "a.html")
    sheet = (tmp_path / "a.html").read_text()
    assert "&lt;b&gt;seal" in sheet and "Belt snapped" in sheet and "<link" not in sheet
