import re
import sqlite3
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from offnominal_agent.clock import now
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import SECOND
from offnominal_agent.queries.broker_status import BrokerStatus
from offnominal_agent.queries.status import STATES, AgentStatus, MonitorStatus, ProcessStatus
from offnominal_agent.runtime.metrics import StatusCollector
from offnominal_agent.store import episodes, training_records
from offnominal_agent.store.database import Database
from offnominal_agent.store.episodes import WAITING
from tests.support.needs import program

ROOT = Path(__file__).parents[3]
AWKWARD = 'pump.a"} 1\n\\ü'


def watching(name):
    return MonitorStatus(
        name=name,
        state="normal",
        score=1.0,
        peak=2.0,
        limits=Limits(3, 4),
        model="v2",
        faulty_channels=[name],
        changes=["flow is low"],
        departures={"flow": -2.5},
    )


def scrape(data_dir, *names):
    monitors = [watching(name) for name in names or ("pump",)]
    status = AgentStatus(broker=BrokerStatus(), processes={"intake": ProcessStatus()}, monitors=monitors)
    return generate_latest(StatusCollector(lambda: status, data_dir)).decode()


def series(text, name):
    """By the values of the labels, in the order of the labels' names."""
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {
        tuple(value for _, value in sorted(sample.labels.items())): sample.value
        for sample in samples
        if sample.name == f"offnominal_{name}"
    }


def exported(text):
    return set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))


@pytest.fixture
def folder(tmp_path):
    """Pump has two alarms that wait, from an hour and a minute ago, and an older one that is labelled."""
    with Database(tmp_path) as database, database.writing():
        for monitor, age, label in (
            ("pump", 9999, "fault"),
            ("pump", 3600, None),
            ("pump", 60, None),
            ("far", 1, None),
        ):
            episode = Episode(verdict="anomaly", started=0, ended=0)
            episodes.save(database, monitor, episode)
            change = "UPDATE episodes SET recorded = ?, label = ? WHERE id = ?"
            database.execute(change, now() - age * SECOND, label, episode.id)
        training_records.write(
            database, "pump", training_records.Retrain(at=5 * SECOND, outcome="kept", reason="")
        )
        training_records.write(
            database, "pump", training_records.Drift(at=7 * SECOND, version="v2", due=True, reason="")
        )
        training_records.write(
            database, "fan", training_records.Drift(at=7 * SECOND, version="v1", due=True, reason="")
        )
    return tmp_path


def test_the_queue_counts_unlabelled_episodes_of_this_agents_monitors(folder):
    text = scrape(folder)
    assert series(text, "queue_episodes") == {
        ("pump", "anomaly"): 2,
        ("pump", "review"): 0,
        ("pump", "unknown"): 0,
    }
    assert series(text, "queue_oldest_age_seconds") == {("pump", "anomaly"): pytest.approx(3600, abs=600)}
    assert series(text, "queue_newest_age_seconds")["pump", "anomaly"] < 3000


def test_drift_is_shown_only_for_the_model_in_use_and_retraining_only_once_it_has_run(folder):
    text = scrape(folder, "pump", "fan")
    assert series(text, "drift") == {("pump",): 1}
    assert series(text, "last_retrain_outcome") == {("pump", "kept"): 1}
    assert series(text, "last_retrain_timestamp_seconds") == {("pump",): 5}


def test_disk_use_counts_files_in_subfolders(folder):
    before = series(scrape(folder), "disk_used_bytes")[()]
    (folder / "models/pump").mkdir(parents=True)
    (folder / "models/pump/weights").write_bytes(bytes(1000))
    text = scrape(folder)
    assert series(text, "disk_used_bytes")[()] == before + 1000
    assert 0 < series(text, "disk_free_bytes")[()] < series(text, "disk_size_bytes")[()]


@pytest.mark.parametrize("damage", ["header", "pages", "fact", "gone"])
def test_a_damaged_database_is_shown_as_such_and_the_rest_is_still_scraped(folder, damage):
    file = folder / "offnominal.db"
    if damage == "fact":
        with Database(folder) as database, database.writing():
            database.execute("UPDATE facts SET body = '{'")
    elif damage == "gone":
        file.unlink()
    else:
        kept = 0 if damage == "header" else 4096
        file.write_bytes(file.read_bytes()[:kept].ljust(file.stat().st_size, b"\xff"))
    text = scrape(folder)
    assert series(text, "database_readable") == {(): 0}
    assert series(text, "queue_episodes") == {}
    assert series(text, "score") == {("pump",): 1}
    assert file.exists() == (damage != "gone")


def test_a_thousand_monitors_take_three_queries_and_the_queue_is_read_from_an_index(folder, monkeypatch):
    with Database(folder) as database:
        [plan] = [row["detail"] for row in database.execute(f"EXPLAIN QUERY PLAN {WAITING}")]
    assert "COVERING INDEX episodes_in_queue" in plan
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    assert scrape(folder, *(f"pump.{number}" for number in range(1000))).count("\n") < 32_000
    assert len(statements) == 3


def test_a_change_is_exported_with_its_size_and_is_no_alarm(folder):
    text = scrape(folder)
    assert (series(text, "changed"), series(text, "alarm")) == ({("pump",): 1}, {("pump",): 0})
    assert series(text, "change_departure") == {("flow", "pump"): -2.5}


def test_promtool_finds_no_fault_and_any_name_stays_one_label(folder):
    text = scrape(folder, "pump", AWKWARD)
    command = [program("promtool", "prometheus"), "check", "metrics"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert (AWKWARD, AWKWARD) in series(text, "channel_fault")


def test_the_manual_lists_exactly_the_metrics_and_alerts_that_exist_and_every_state(folder):
    manual = (ROOT / "docs/metrics.md").read_text()
    assert set(re.findall(r"^\| `(offnominal_\w+)`", manual, re.MULTILINE)) == exported(scrape(folder))
    groups = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
    alerts = {(rule["alert"], rule["labels"]["severity"]) for group in groups for rule in group["rules"]}
    assert set(re.findall(r"^\| `(Offnominal\w+)` \| (\w+)", manual, re.MULTILINE)) == alerts
    assert [state for state in STATES if f"`{state}`" not in manual] == []


def test_alerts_and_dashboards_name_only_metrics_and_states_that_exist(folder):
    files = [ROOT / "deploy/prometheus/alerts.yml", *ROOT.glob("deploy/grafana/dashboards/*.json")]
    text = "".join(file.read_text() for file in files)
    assert set(re.findall(r"offnominal_\w+", text)) <= exported(scrape(folder))
    states = "|".join(re.findall(r'state[=!~]+\\?"([\w|]+)', text)).split("|")
    assert {"stale"} <= set(states) <= {*STATES, "assets"}
