"""The queue, the list of episodes and the audit trail: filters, words, and their fit on a tablet."""

import csv
import re

import pytest

from offnominal_agent.config import Duration
from offnominal_agent.core.samples import SECOND
from offnominal_agent.store import labels
from offnominal_agent.store.audit import audit
from offnominal_agent.web import pages
from offnominal_agent.web.wording import readable
from tests.agent.web.desk import episode, tab
from tests.agent.web.test_changes import words
from tests.support import labelling, plant


def listed(client, **query):
    return [int(each) for each in re.findall(r"episode (\d+)", words(client.get("/episodes", params=query)))]


@pytest.mark.parametrize("typed", ["Fleet", "fleet ", " FLEET.t07", "t07"])
def test_a_filter_finds_a_monitor_however_it_is_typed_and_takes_in_its_assets(desk, client, typed):
    desk.watch("fleet.T07")
    for monitor in ("fleet.T07", "pump", "fleet.T07"):
        desk.save(episode(), monitor)
    labelling.label(desk.database, [1, 2], labels.Label("fault"), "night shift")
    query = {"monitor": typed}
    assert "1 episode waiting" in words(client.get("/queue", params=query))
    assert listed(client, **query) == [3, 1]
    assert words(client.get("/audit", params=query)).count("night shift") == 1
    assert client.get("/api/audit.csv", params=query).text.count("fleet.T07") == 1


@pytest.mark.parametrize("path", ["/queue", "/episodes", "/audit"])
def test_a_filter_that_names_no_monitor_says_so(desk, client, path):
    desk.save(episode())
    text = words(client.get(path, params={"monitor": "pmup"}))
    assert "is called “pmup”" in text and "No episode waits" not in text


def test_episodes_are_counted_ordered_by_their_start_and_found_by_number_or_part(desk, client, monkeypatch):
    for second, part in [(100, "SN-0041"), (300, None), (0, "SN-0042")]:
        desk.save(episode(second=second, part=part))
    assert listed(client, find="sn-0042 ") == listed(client, find="#3") == [3]
    monkeypatch.setattr(pages, "ROWS", 2)
    assert listed(client) + listed(client, page=2) == [2, 1, 3]
    text = words(client.get("/episodes"))
    assert "3 episodes" in text and "part SN-0041" in text


def test_the_export_follows_the_filters_as_they_stand_and_is_in_local_time(desk, in_berlin, page):
    for verdict in ("review", "anomaly"):
        desk.save(episode(verdict))
    page.goto("/episodes")
    page.get_by_label("Verdict").select_option("anomaly")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert row["started"] == f"{page.locator('.when').first.inner_text()}+01:00"


def test_the_audit_trail_words_every_action_and_one_that_it_does_not_know(desk, in_berlin, client):
    desk.save(episode())
    entry = {"at": plant.START * SECOND, "note": "new <b>seal</b>"}
    with desk.database.writing():
        audit(desk.database, "ann", "acknowledge", "pump", 1, after={"work_order": "WO-17"})
        for action in ("repair", "missed", "retract"):
            audit(desk.database, "ann", action, "pump", after=entry)
        audit(
            desk.database, "ann", "oil_change", "pump", 1, after={"litres": 4, "grades": ["a", "b"]} | entry
        )
    text, when = words(client.get("/audit")), "2026-03-02 09:00:00"
    assert "Acknowledged with work order WO-17" in text and "back in the queue" not in text
    for action in ("Repair recorded", "Missed failure recorded", "Logbook entry taken back"):
        assert f"{action} for {when} new <b>seal</b>" in text
    assert f"Oil change Litres: 4; Grades: a, b; At: {when} new <b>seal</b>" in text


def test_the_agents_sentences_are_shown_in_local_time_and_plain_words(desk, in_berlin, client):
    desk.status.notices = ["nothing new since 2026-07-01T08:00:00Z, for 2.49e+03 d"]
    desk.status.config_problem = "[web]: Expected `int | null`, got `str` - at `port`"
    text = words(client.get("/queue"))
    assert "since 2026-07-01 10:00:00, for 2,490 d" in text
    assert 'it needs a whole number, not text, for "port"' in text
    assert readable("sent 9999-12-31T23:59:59Z") == "sent 9999-12-31T23:59:59Z"
    assert [str(Duration(each)) for each in (2490 * 86_400, 0.9999)] == ["6.8 years", "1 s"]


@pytest.mark.parametrize(
    "path", ["/queue?page=x", "/queue?page=0", "/episodes/x", "/episodes/9", "/episodes?kind=x"]
)
def test_an_error_page_has_no_programmers_words_and_no_command(client, path):
    [message] = re.findall(r'id="error">(.*?)<', client.get(path).text)
    assert not re.search("`|Expected|enum|offnominal", message)


def test_long_names_and_large_text_leave_a_tablet_readable(desk, browser):
    name = "fleet.hall-3/line-12/coolant-return-pump"
    for channel in ("flow", "flow", "flow", "amps"):
        desk.save(episode("anomaly", channel), name)
    labelling.label(desk.database, [4], labels.Label("fault", "outer race spalling, drive end; " * 6), "ann")
    tablet = {"viewport": {"width": 768, "height": 1024}, "has_touch": True}
    sizes = "(all, side) => all.map(each => each.getBoundingClientRect()[side]).filter(Boolean)"
    with desk.serving() as address, tab(browser, base_url=address, **tablet) as page:
        for path in ("/queue", "/episodes", "/audit", "/episodes/3", "/episodes/4"):
            page.goto(path)
            for pixels in (15, 24):
                page.evaluate(f"document.documentElement.style.fontSize = '{pixels}px'")
                assert page.evaluate("document.documentElement.scrollWidth") == 768, (path, pixels)
                columns = page.locator(".text:not(.plain .text), #summary").evaluate_all(sizes, "width")
                assert min(columns) > 20 * pixels, (path, pixels)
                links = page.locator(":is(.row, #summary, #decision) a").evaluate_all(sizes, "height")
                assert min(links, default=44) >= 44, (path, pixels)
