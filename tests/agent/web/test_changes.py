"""Lasting changes, fixed limits and new conditions, on the pages and in the API."""

import csv
import html
import re

import pytest
from msgspec.structs import replace

from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.core.timestamps import iso
from tests.agent.web.desk import episode
from tests.support.episodes import DAY, START, change, fixed_limit, new_conditions


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.raise_for_status().text)).split())


def plotted(page):
    return re.findall(r'class="plot" role="img" aria-label="(.*?)"', page.text)


@pytest.fixture
def page_of(desk, client):
    return lambda made, monitor="pump": client.get(f"/episodes/{desk.save(made, monitor).id}")


def test_a_change_says_which_channels_how_much_since_when_and_how_fast(page_of):
    page = page_of(change())
    text = words(page)
    assert "bearing_temp 63.1 °C 60 °C +3.1 °C +0.25 °C oil_temp 49.5 °C 48 °C +1.5 °C –" in text
    assert "since 2026-" in text and "Raised 2026-" in text
    assert "It is not an alarm" in text and "Became an alarm" not in text
    assert plotted(page) == ["bearing_temp (°C)", "bearing_temp less expected (°C)", "oil_temp (°C)"]


def test_a_change_that_grew_says_why_and_when_it_became_an_alarm(page_of):
    text = words(page_of(change("anomaly", alarmed=START + 9 * DAY)))
    assert "because it keeps growing" in text and "Became an alarm 2026-" in text


def test_answers_are_said_to_act_only_on_an_open_episode_of_a_series(desk, page_of):
    desk.config.monitors["press"] = replace(desk.config.monitors["pump"], kind="vectors")
    acting = [page_of(change()), page_of(episode(open=True), "fleet.a")]
    idle = [page_of(change(open=False)), page_of(fixed_limit()), page_of(new_conditions())]
    idle += [page_of(episode(open=True), monitor) for monitor in ("press", "gone")]
    assert all("Accepts the new level" in words(page) for page in acting)
    assert not any("at once" in words(page) for page in idle)


def test_a_fixed_limit_and_new_conditions_show_their_bounds_and_no_score(page_of):
    limit, conditions = page_of(fixed_limit()), page_of(new_conditions())
    assert "Worst reading Limit bearing_temp 91 °C 85 °C" in words(limit)
    assert "Read Nearest in history ambient -14 °C -5 °C" in words(conditions)
    assert "New conditions" in words(conditions)
    assert plotted(limit) + plotted(conditions) == ["bearing_temp (°C)", "ambient (°C)"]


def test_a_unit_is_shown_beside_readings_and_stays_text(page_of):
    page = page_of(episode(drivers=[Driver("flow", 0.9, 26, 30, "<i>l</i>")]))
    assert "flow 90% 26 <i>l</i> 30 <i>l</i>" in words(page)
    assert "<i>" not in page.text


def test_the_queue_keeps_a_change_apart_from_a_sudden_episode_of_the_same_channel(desk, client):
    desk.save(change())
    desk.save(episode(drivers=change().drivers))
    assert re.findall(r'class="badge (\w+)', client.get("/queue").text) == ["review", "changed"]


def test_the_overview_ranks_a_change_and_shows_it_during_a_stop(desk, client):
    desk.watch("fleet.a", "review")
    desk.watch("fleet.b", "changed", detail="oil is warm", changes=["oil is warm"])
    desk.watch("fleet.c", "machine_off", changes=["flow is low"])
    standings = [each["standing"] for each in client.get("/api/monitors").json()]
    assert standings == ["unknown", "changed", "review", "normal"]
    text = words(client.get("/"))
    assert "1 Changed" in text and "Change flow is low" in text and text.count("oil is warm") == 1


def test_the_api_and_its_csv_filter_by_kind_and_give_both_times(desk, client):
    desk.save(episode())
    desk.save(change("anomaly", alarmed=START + 9 * DAY))
    [listed] = client.get("/api/episodes?kind=change&verdict=anomaly").json()
    [exported] = csv.DictReader(client.get("/api/episodes.csv?kind=change").text.splitlines())
    for each in (listed, exported):
        assert (each["raised"], each["alarmed"]) == (iso(START + 6 * DAY), iso(START + 9 * DAY))
    assert set(client.get(f"/api/episodes/{listed['id']}").json()["evidence"]["scores"]) == {None}
    assert client.get("/api/episodes?kind=other").status_code == 400
