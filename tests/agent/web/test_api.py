import csv
import io
import sqlite3

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from offnominal_agent.clock import now
from offnominal_agent.store import labels, training_records, trend
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.web import downloads
from offnominal_agent.web.app import LARGEST_BODY
from tests.agent.web.desk import episode
from tests.support import labelling
from tests.support.services import eventually


def ids(client, **query):
    return [each["id"] for each in client.get("/api/episodes", params=query).json()]


def test_json_is_accepted_as_curl_sends_it(desk, client):
    desk.save(episode())
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    client.post("/api/episodes/1/label", content='{"label": "fault", "fault_kind": "valve"}', headers=form)
    [listed] = client.get("/api/episodes").json()
    wanted = {"id": 1, "monitor": "pump", "verdict": "review", "label": "fault", "fault_kind": "valve"}
    assert wanted.items() <= listed.items()


def test_filters_narrow_the_list_and_a_monitor_stands_for_its_assets(desk, client):
    for day, monitor in enumerate(["pump", "pump-2", "pump.a", "pump.a.b"]):
        desk.save(episode("anomaly" if day == 2 else "review", second=day * 86_400), monitor)
    labelling.label(desk.database, [1], labels.Label("fault"), "night shift")
    assert ids(client, monitor="pump") == [4, 3, 1]
    assert ids(client, monitor="pump.a") == ids(client, verdict="anomaly") == [3]
    assert ids(client, label="fault") == [1]
    assert ids(client, label="none", monitor="pump", look="flow low") == [4, 3]
    assert ids(client, since="2026-03-03T00:00Z", until="2026-03-05T00:00Z") == [3, 2]


def test_a_cut_list_links_to_the_rest(desk, client):
    for _ in range(3):
        desk.save(episode())
    rest = client.get(client.get("/api/episodes?limit=2").links["next"]["url"])
    assert ([each["id"] for each in rest.json()], rest.links) == ([1], {})


def test_evidence_has_null_where_a_value_is_unknown(desk, client):
    saved = episode()
    saved.evidence.scores[0] = float("nan")
    desk.save(saved)
    evidence = client.get("/api/episodes/1").json()["evidence"]
    assert evidence["scores"][:2] == [None, 1.0]
    assert evidence["actual"]["flow"] == saved.evidence.actual[:, 0].tolist()


def test_csv_holds_every_episode_and_keeps_notes_as_text(desk, client, monkeypatch):
    monkeypatch.setattr(downloads, "_BATCH", 2)
    for _ in range(5):
        desk.save(episode(channel="=1+1"))
    note = '@SUM(A1), "größer"\nnext line'
    client.post("/api/episodes/5/label", json={"label": "fault", "note": note})
    rows, trail = (
        list(csv.DictReader(io.StringIO(client.get(path).content.decode("utf-8-sig"))))
        for path in ("/api/episodes.csv", "/api/audit.csv")
    )
    assert [row["id"] for row in rows] == list("54321")
    assert (rows[0]["note"], rows[0]["look"]) == (f"'{note}", "'=1+1 low")
    assert [(entry["who"], entry["action"]) for entry in trail] == [("local", "label")]


def test_a_picture_is_served_as_an_image_or_as_plain_bytes(desk, client):
    desk.save(episode(pictures={"frame": b"\xff\xd8\xff\xe0", "original": b"<html>"}))
    frame, original, absent = (
        client.get(f"/api/episodes/1/pictures/{name}") for name in ("frame", "original", "heat")
    )
    assert (frame.content, frame.headers["content-type"]) == (b"\xff\xd8\xff\xe0", "image/jpeg")
    assert (original.headers["content-type"], absent.status_code) == ("application/octet-stream", 404)


def test_shelving_a_monitor_shows_on_its_assets_and_can_be_ended(desk, client):
    desk.watch("fleet.a/1")
    until = client.post("/api/shelves/fleet", json={"duration": "8h"}).json()["shelved_until"]
    assert [each["shelved_until"] for each in client.get("/api/monitors").json()] == [None, until]
    assert "Shelved until" in client.get("/").text
    assert client.post("/api/shelves/fleet", json={"duration": 0}).json() == {"shelved_until": None}


def test_the_trend_gives_each_minute_its_peak_and_mean(desk, client):
    trend.add(desk.database, "pump", now(), 4.0, 6.0, 3)
    assert [(each["peak"], each["mean"]) for each in client.get("/api/trends/pump").json()] == [(4, 2)]


def test_rollback_is_audited_and_a_refused_model_needs_force(desk, client, pump_model):
    bundles = Bundles(desk.config.data_dir, "pump")
    old, current, refused = sorted(bundles.save(pump_model).version for _ in range(3))
    bundles.activate(current)
    gate = training_records.GateResult(
        at=now(), version=refused, against=current, passed=False, reason="It misses a fault."
    )
    training_records.write(desk.database, "pump", gate)
    assert "It misses a fault." in client.get("/models/pump").text
    assert client.post("/api/models/pump", json={"version": refused}).status_code == 409
    client.post("/api/models/pump", json={"version": old})
    assert client.get("/api/models/pump").json()["current"] == old
    client.post("/api/models/pump", json={"version": refused, "force": True})
    assert [(each["action"], each["after"]) for each in client.get("/api/audit").json()] == [
        ("promote", refused),
        ("rollback", old),
    ]


def test_a_damaged_model_is_listed_as_such_and_never_made_current(desk, client, pump_model):
    bundles = Bundles(desk.config.data_dir, "pump")
    version = bundles.save(pump_model).version
    (bundles.folder / version / "model.json").write_text("{")
    assert "cannot be read" in client.get("/models/pump").text
    assert "damaged" in client.post("/api/models/pump", json={"version": version}).json()["error"]
    assert bundles.current() is None


def test_a_retrain_that_fails_says_why_and_a_second_waits_its_turn(desk, client):
    assert client.post("/api/retrains/pump").status_code == 202
    assert client.post("/api/retrains/pump-2").status_code == 409
    failure = eventually(lambda: client.get("/api/models/pump").json()["retrain_failure"])
    assert "offnominal.toml does not exist" in failure


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/api/episodes/9", None, 404, "no episode 9"),
        (f"/api/episodes/{10**30}", None, 400, "cannot be used for id"),
        ("/api/episodes?since=yesterday", None, 400, "not a time"),
        ("/api/episodes?verdict=bad", None, 400, "verdict"),
        ("/api/models/pump.unseen", None, 404, "no monitor"),
        ("/api/nothing", None, 404, "Not Found"),
        ("/api/undo", None, 405, "Not Allowed"),
        ("/api/episodes/1/label", b"label=fault", 400, "JSON"),
        ("/api/episodes/1/label", b'{"label": "fine"}', 400, "label"),
        ("/api/episodes/1/label", b'{"label": "fault", "notes": ""}', 400, "notes"),
        ("/api/episodes/1/label", b'{"label": "fault", "note": "\xff"}', 400, "JSON"),
        pytest.param("/api/episodes/1/label", b" " * (LARGEST_BODY + 1), 413, "at most", id="large"),
        ("/api/shelves/pump", b'{"duration": "90d"}', 400, "at most 30 d"),
        ("/api/baselines/pump", b'{"length": "1e999"}', 400, "too long"),
        ("/api/models/pump", b'{"version": "../x"}', 400, "no model"),
    ],
)
def test_a_bad_request_is_refused_with_the_reason(desk, client, path, body, status, words):
    desk.save(episode())
    answer = client.post(path, content=body) if body else client.get(path)
    assert (answer.status_code, desk.labels()) == (status, [None])
    assert words in answer.json()["error"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.sampled_from(["/", "/queue", "/episodes", "/audit", "/monitors/pump", "/api/episodes.csv"]),
    st.dictionaries(
        st.sampled_from(["monitor", "look", "since", "page", "hours", "before_id", "state", "find"]),
        st.text() | st.integers().map(str) | st.datetimes().map(str),
    ),
)
def test_no_query_breaks_a_page(client, path, query):
    assert client.get(path, params=query).status_code in (200, 400)


def test_a_damaged_database_gives_a_clear_error_and_health_still_answers(desk, client):
    desk.database.close()
    desk.database.path.write_bytes(b"not a database" * 1000)
    for path in ("/", "/queue", "/api/episodes", "/api/episodes.csv"):
        answer = client.get(path)
        assert answer.status_code == 503
        assert "database in the data folder cannot be used" in answer.text
    assert "ok" in client.get("/healthz").json()


def test_a_label_that_does_not_fit_on_the_disk_is_refused_whole(desk, client, monkeypatch):
    desk.save(episode())
    connect = sqlite3.connect

    def with_no_room(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")
        return connection

    monkeypatch.setattr(sqlite3, "connect", with_no_room)
    answer = client.post("/api/episodes/1/label", json={"label": "fault", "note": "x" * 10_000})
    assert (answer.status_code, desk.labels()) == (503, [None])
    assert "database or disk is full" in answer.json()["error"]
    assert client.get("/api/audit").json() == []


def test_no_page_reads_the_whole_table_of_episodes(desk, client, monkeypatch):
    for _ in range(3):
        desk.save(episode())
    labelling.label(desk.database, [1], labels.Label("fault"), "night shift")
    queries, execute = [], Database.execute

    def recording(database, sql, *values):
        queries.append((sql, values))
        return execute(database, sql, *values)

    monkeypatch.setattr(Database, "execute", recording)
    for path in ("/", "/queue", "/queue?monitor=pump", "/episodes/2", "/episodes/3/next", "/monitors/pump"):
        client.get(path)
    for query in ("label=fault", "verdict=anomaly", "until=2020-01-01", "monitor=pump&look=x&label=none"):
        client.get(f"/episodes?{query}")
    group = {"monitor": "pump", "verdict": "review", "look": "flow low"}
    done = client.post("/api/queue/label", json={"group": group, "seen": 9, "label": "normal"}).json()
    client.post("/api/undo", json={"revision": done["revision"]})
    for sql, values in queries:
        plan = [step["detail"] for step in execute(desk.database, f"EXPLAIN QUERY PLAN {sql}", *values)]
        assert not {"SCAN episodes", "SCAN audit"} & set(plan), sql
