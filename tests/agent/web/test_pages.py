import csv
import io
import re
import subprocess
import sys
from urllib.parse import quote

import pytest
from PIL import Image
from playwright.sync_api import expect

from offnominal_agent.clock import now
from offnominal_agent.core.samples import MINUTE
from offnominal_agent.queries.status import STATES, WATCHING
from offnominal_agent.store import episodes, forget_requests, labels, training_records, trend
from offnominal_agent.web.pages import ROWS
from tests.agent.web.desk import episode, tab
from tests.support import labelling

ODD = '<i>a/../b</i> "50%" & #1?\n\'é'


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (40, 30), colour).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize("state", sorted({*STATES, "a_later_state"} - set(WATCHING)))
def test_a_monitor_that_gives_no_verdicts_is_never_drawn_as_healthy(desk, client, state):
    desk.watch("pump", state, detail="the reason")
    text = client.get("/").text
    assert re.findall(r'class="(?:tile|badge) state (\w+)', text) == ["unknown", "unknown"]
    assert "the reason" in text


def test_the_overview_puts_trouble_first_however_many_monitors_there_are(desk, client):
    for number in range(ROWS + 5):
        desk.watch(f"fleet.{number}")
    desk.watch("fleet.silent", "stale")
    desk.watch("fleet.hot", "anomaly")
    text = client.get("/").text
    assert re.findall(r'<strong><a href="/monitors/(.*?)"', text)[:3] == ["fleet.hot", "fleet.silent", "pump"]
    assert "8 more monitors" in text
    assert "/monitors/pump" not in client.get("/monitors/fleet").text


def test_minutes_with_no_scores_are_a_gap_in_the_trend(desk, client):
    for minutes_ago in (20, 19, 18, 3, 2):
        trend.add(desk.database, "pump", now() - minutes_ago * MINUTE, 1, 1, 1)
    for path in ("/", "/monitors/pump"):
        [line] = re.findall(r'<path d="([^"]*)" fill="none"', client.get(path).text)
        assert re.findall("[ML]", line) == list("MLLML")


def test_retraining_is_shown_as_due_only_for_the_model_that_drifted(desk, client):
    training_records.write(
        desk.database,
        "pump",
        training_records.Drift(at=now(), version="1", due=True, reason="flow has moved"),
    )
    desk.watch("pump", model="1")
    assert "flow has moved" in client.get("/").text
    desk.watch("pump", model="2")
    assert "flow has moved" not in client.get("/").text


def test_names_and_notes_stay_text_on_every_page_and_every_link_works(desk, client):
    name = f"fleet.{ODD}"
    desk.watch(name, detail=ODD)
    for _ in range(3):
        desk.save(episode(channel=ODD, part=ODD), name)
    labelling.label(desk.database, [1], labels.Label("fault", ODD, ODD), ODD)
    client.post(f"/api/shelves/{quote(name, safe='')}", json={"duration": "1h", "note": ODD})
    ahead, seen = ["/"], set()
    while ahead:
        seen.add(path := ahead.pop())
        answer = client.get(path)
        assert answer.status_code == 200, path
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        if "html" in answer.headers["content-type"]:
            assert "<i>" not in answer.text, path
            links = re.findall(r'(?:href|src)="([^"?][^"]*)"', answer.text)
            assert all(link.startswith("/") for link in links)
            ahead = list({*ahead, *(link.replace("&amp;", "&") for link in links)} - seen)
    assert {"/episodes/1", "/audit", f"/models/{quote(name, safe='')}"} <= seen


def test_the_web_loads_no_heavy_library():
    code = "import sys, offnominal_agent.web.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "polars", "scipy", "torch", "PIL", "offnominal_training"} & set(loaded.split())


def test_the_queue_is_worked_by_keys_and_a_group_is_undone(desk, page):
    for verdict in ("review", "review", "anomaly"):
        desk.save(episode(verdict))
    page.goto("/queue")
    page.keyboard.press("j")
    with page.expect_navigation():
        page.keyboard.press("n")
    expect(page.locator("#toast")).to_contain_text("2 episodes labelled normal")
    with page.expect_navigation():
        page.keyboard.press("s")
    assert desk.labels() == ["normal", "normal", "sensor"]
    for _ in range(2):
        with page.expect_navigation():
            page.keyboard.press("u")
    assert desk.labels() == [None, None, None]


def test_typing_a_kind_presses_no_shortcut_and_enter_calls_it_a_fault(desk, page):
    for _ in range(2):
        desk.save(episode())
    page.goto("/episodes/1")
    page.keyboard.press("g")
    page.get_by_label("Kind of fault").press_sequentially("fan noise")
    page.keyboard.press("Enter")
    expect(page.locator("#label")).to_contain_text("Fault: fan noise")
    assert desk.labels() == ["fault", "fault"]
    page.get_by_label("Note").fill("belt changed")
    with page.expect_navigation():
        page.get_by_role("button", name="Save kind and note").click()
    assert episodes.get(desk.database, 1)["note"] == "belt changed"
    with page.expect_navigation():
        page.get_by_role("button", name="Clear the label").click()
    assert desk.labels() == [None, "fault"]


def test_someone_elses_label_is_announced_and_not_overwritten(desk, page):
    desk.save(episode())
    page.goto("/episodes/1")
    labelling.label(desk.database, [1], labels.Label("fault"), "night shift")
    page.keyboard.press("n")
    expect(page.locator("#toast")).to_contain_text(
        "night shift has labelled episode 1 fault", ignore_case=True
    )
    expect(page.locator("#changed")).to_be_visible()
    assert desk.labels() == ["fault"]


def test_a_frame_fits_a_tablet_with_a_heat_map_to_toggle_and_a_normal_one_beside_it(desk, browser):
    pictures = {name: picture(colour) for name, colour in [("frame", "grey"), ("heat", "red"), ("normal", 0)]}
    desk.save(episode(pictures=pictures, evidence=None, drivers=[], summary="long/name" * 30))
    tablet = {"viewport": {"width": 768, "height": 1024}, "has_touch": True}
    with desk.serving() as address, tab(browser, base_url=address, **tablet) as page:
        for path in ("/", "/queue", "/episodes", "/episodes/1"):
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") == 768, path
        frame, normal = (page.get_by_alt_text(text).bounding_box() for text in ("flagged", "normal frame"))
        assert page.locator("#heat").bounding_box() == frame
        assert frame["y"] == normal["y"] and frame["height"] > 200
        page.get_by_label("Heat map").tap()
        expect(page.locator("#heat")).to_be_hidden()


def test_the_overview_follows_the_agent_and_says_when_it_stops_answering(desk, browser):
    with tab(browser) as page:
        page.clock.install()
        with desk.serving() as address:
            page.goto(address)
            desk.watch("pump", "anomaly")
            page.clock.fast_forward(3000)
            expect(page.locator("td .state")).to_have_text("Alarm")
        page.clock.fast_forward(3000)
        expect(page.locator("#silent")).to_contain_text("The agent is not answering")
        expect(page.locator("td .state")).to_have_css("text-decoration-line", "line-through")


def test_an_episode_that_came_late_says_so_wherever_it_is_shown(desk, client):
    desk.save(episode())
    assert not any("Came late" in client.get(path).text for path in ("/queue", "/episodes", "/episodes/1"))
    desk.save(episode("anomaly", late=True))
    for path in ("/queue", "/episodes", "/episodes/2", "/monitors/pump"):
        assert client.get(path).text.count("Came late") == 1
    rows = csv.DictReader(client.get("/api/episodes.csv").text.splitlines())
    assert [row["late"] for row in rows] == ["True", "False"]


def test_only_a_silent_asset_has_a_button_to_forget_it(desk, client):
    states = {"pump": "stale", "fleet.live": "anomaly", "fleet.a/b": "stale"}
    for name, state in states.items():
        desk.watch(name, state)
    pages = [client.get(f"/monitors/{quote(name, safe='')}").text for name in states]
    assert ['action="/api/forget/' in page for page in pages] == [False, False, True]
    answer = client.post("/api/forget/fleet.a%2Fb")
    assert (answer.status_code, answer.json()) == (202, {"forgetting": ["fleet.a/b"]})
    assert forget_requests.waiting(desk.database, "fleet") == ["fleet.a/b"]
    assert "Forget" in client.get("/audit").text
    assert [client.post(f"/api/forget/{name}").status_code for name in ("fleet.typo", "pump")] == [404, 400]
