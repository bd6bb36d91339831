from datetime import datetime

from playwright.sync_api import expect

from offnominal_agent.cli import main
from offnominal_agent.store import acknowledgements, episodes
from tests.agent.web.desk import chromium, episode, tab
from tests.support.commands import PUMP, output, refusal


def test_the_first_acknowledgement_stands_and_each_work_order_is_audited(desk, client):
    saved = desk.save(episode("review", open=True))
    path = f"/api/episodes/{saved.id}/acknowledge"
    assert client.post(path).status_code == 409
    assert episodes.get(desk.database, saved.id)["alarm_recorded"] is None
    saved.verdict = "anomaly"
    desk.save(saved)
    first = client.post(path).json()
    recorded, alarmed, acknowledged = (
        datetime.fromisoformat(first[key]) for key in ("recorded", "alarm_recorded", "acknowledged_at")
    )
    assert recorded < alarmed < acknowledged
    assert (first["acknowledged_by"], first["work_order"], first["label"]) == ("local", None, None)
    desk.save(saved)
    assert client.post(path, json={"work_order": 4711}).json() == first | {"work_order": "4711"}
    assert client.post(path, json={"work_order": ""}).json()["work_order"] == "4711"
    trail = client.get("/api/audit").json()
    assert [(each["action"], each["after"]["work_order"]) for each in trail] == [
        ("acknowledge", "4711"),
        ("acknowledge", None),
    ]


def test_a_bad_acknowledgement_changes_nothing(desk, client):
    desk.save(episode("anomaly"))
    assert client.post("/api/episodes/9/acknowledge").status_code == 404
    refused = client.post("/api/episodes/1/acknowledge", json={"work_order": "x" * 101})
    assert "up to 100 characters" in refused.json()["error"]
    assert episodes.get(desk.database, 1)["acknowledged_at"] is None


def test_an_alarm_is_acknowledged_from_the_terminal(desk, monkeypatch):
    desk.config.path.write_text(PUMP)
    monkeypatch.chdir(desk.config.path.parent)
    desk.save(episode("anomaly"))
    desk.save(episode("review"))
    assert "with work order WO-17" in output(main, "review", "acknowledge", 1, "--work-order", "WO-17")
    assert "WO-17" in output(main, "review", "list")
    assert "has not been an alarm" in refusal(main, "review", "acknowledge", 2)


def test_an_alarm_is_acknowledged_on_its_page_and_gets_no_label(desk):
    desk.save(episode("anomaly"))
    with desk.serving() as address, chromium() as browser, tab(browser) as page:
        page.goto(f"{address}/episodes/1")
        page.get_by_label("Work order").press_sequentially("<b>nf-17")
        page.keyboard.press("Enter")
        expect(page.locator("#acknowledged")).to_contain_text("Work order <b>nf-17.")
    assert desk.labels() == [None]


def test_a_colleagues_work_order_shows_on_an_open_page_and_is_not_replaced_unawares(desk, page):
    desk.save(episode("anomaly"))
    page.goto("/episodes/1")
    page.get_by_label("Work order").fill("mine")
    acknowledgements.acknowledge(desk.database, 1, "bob", "theirs")
    expect(page.get_by_role("button", name="Save the work order")).to_be_visible()
    expect(page.locator("#acknowledged")).to_contain_text("theirs")
    expect(page.get_by_label("Work order")).to_have_value("mine")
