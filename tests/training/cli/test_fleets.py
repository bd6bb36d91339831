import csv
import io
import json

import numpy as np
import pytest
from click.testing import CliRunner

from offnominal_agent.cli import main as agent
from offnominal_agent.store import history
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_training.cli import main as train
from tests.support import cameras, fleet, plant
from tests.support.commands import output, refusal
from tests.support.fleet import BY_FIELD, BY_PATH, BY_TOPIC, FLOWS
from tests.support.services import eventually

NAMES = ["fleet.Pump 2.b", "fleet.u1"]
ONE_MACHINE = 'topic = "plant/+/data"\nhistory = "hist/u1.csv"'
LATER = {BY_PATH: "later/hist/{asset}.csv", BY_FIELD: "later/all.csv", BY_TOPIC: "later/all.csv"}
both_forms = pytest.mark.parametrize("form", [BY_PATH, BY_FIELD], ids=["path", "field"])


@pytest.fixture
def use(workdir, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})
    monkeypatch.setattr("os.nice", lambda _: 0)
    fleet.write(workdir)
    fleet.write(workdir / "later", 1000, 50)
    return lambda settings: (workdir / "offnominal.toml").write_text(fleet.config(settings))


def flows(folder):
    """How much more flow than u1's each current model has learned."""
    models = {name: Bundles(folder / "data", name) for name in Bundles.names(folder / "data")}
    usual = {name: each.load(each.current()).layout.usual[:, 0].mean() for name, each in models.items()}
    return {name: round(flow - 30, -1) for name, flow in usual.items()}


def rows(*arguments):
    return list(csv.DictReader(io.StringIO(output(train, *arguments))))


@pytest.mark.parametrize("form", LATER, ids=["path", "field", "topic"])
def test_each_asset_is_fitted_and_scored_on_its_own_rows(workdir, use, form):
    use(form)
    output(train, "fit", "fleet.u1")
    assert flows(workdir) == {"fleet.u1": 0}
    assert "any other asset is recorded but not scored" in output(train, "fit")
    assert flows(workdir) == {"fleet.u1": 0, "fleet.Pump 2.b": 20}
    every = rows("score", "fleet", LATER[form])
    for asset in FLOWS:
        own = rows("score", f"fleet.{asset}", LATER[form])
        assert [row | {"asset": asset} for row in own] == [row for row in every if row["asset"] == asset]
        assert len(own) == 50 and sum(row["verdict"] == "normal" for row in own) > 40


def test_one_assets_failure_does_not_stop_the_others(workdir, use):
    use(BY_PATH)
    (workdir / "hist/a.csv").write_text("time,flow\n")
    plant.write_csv(workdir / "hist/b+c.csv", plant.readings(200))
    message = refusal(train, "fit")
    assert "fleet.a: " in message and 'so none is called "b+c"' in message
    assert list(flows(workdir)) == NAMES
    assert "no model of their own: a, b+c." in CliRunner().invoke(agent, ["check"]).stderr
    scored = CliRunner().invoke(train, ["score", "fleet", "hist/{asset}.csv"])
    assert (scored.exit_code, len(scored.stdout.splitlines())) == (1, 401)
    assert "fleet.b+c: fleet has no shared model" in scored.stderr


def test_a_name_that_topic_and_field_would_not_give_together_is_refused(workdir, use):
    use(f'{BY_TOPIC}\nasset_field = "machine"')
    assert "remove `asset_field`" in refusal(train, "fit")


def test_one_machines_history_gives_a_shared_model_and_never_another_assets_own(workdir, use):
    use(ONE_MACHINE)
    assert "every asset is scored with the shared model" in output(train, "fit")
    assert 'is the history of "u2". Nor has it been recorded' in refusal(train, "fit", "fleet.u2")
    with Database(workdir / "data") as database, database.writing():
        history.append(database, "fleet.u2", plant.samples(fleet.readings("u2")))
    assert "Learned from its recording" in output(train, "fit", "fleet.u2", "fleet.u1")
    assert flows(workdir) == {"fleet": 0, "fleet.u1": 0, "fleet.u2": 40}


def test_a_table_of_one_asset_still_gives_a_shared_model(workdir, use):
    use(BY_FIELD)
    fleet.write(workdir, assets=["u1"])
    output(train, "fit")
    assert flows(workdir) == {"fleet": 0}
    assert 'holds nothing of "u2". It has: u1.' in refusal(train, "fit", "fleet.u2")


@both_forms
def test_a_backtest_reports_on_each_asset_with_its_own_events(workdir, use, form):
    use(form)
    output(train, "fit")
    (workdir / "log.csv").write_text("start,end,kind,WTG\n2026-03-02 08:17:00,2026-03-02 08:17:05,leak,U1\n")
    told = json.loads(
        output(train, "backtest", "fleet", LATER[form], "--events=log.csv", "-or.html", "--json")
    )
    faults = {each["monitor"]: each["figures"]["faults"] for each in told}
    assert faults == {"fleet.u1": 1, "fleet.Pump 2.b": 0}
    assert sorted(file.name for file in workdir.glob("*.html")) == ["r.Pump%202.b.html", "r.u1.html"]


@pytest.mark.parametrize(("log", "asset"), [("logs/u1.csv", "u1"), ("logs/{asset}.csv", "")])
def test_a_fit_leaves_out_only_the_assets_own_events(workdir, use, log, asset):
    use(BY_PATH)
    (workdir / "logs").mkdir()
    (workdir / "logs/u1.csv").write_text(
        f"machine,start,end,kind\n{asset},2026-03-02 08:00:00,2026-03-02 08:00:49,leak\n"
    )
    fitted = json.loads(output(train, "fit", "--skip", log, "--json"))
    assert {each["monitor"]: each["steps"] for each in fitted} == {"fleet.u1": 150, "fleet.Pump 2.b": 200}


@both_forms
def test_retrain_drift_and_models_take_each_asset(workdir, use, form):
    use(form)

    def said(command, key):
        return {each["monitor"]: each[key] for each in json.loads(output(train, command, "--json"))}

    assert said("retrain", "outcome") == dict.fromkeys(NAMES, "promoted")
    assert said("retrain", "outcome") == dict.fromkeys(NAMES, "kept")
    assert said("drift", "due") == dict.fromkeys(NAMES, False)
    assert said("models", "status") == dict.fromkeys(NAMES, "current")
    assert flows(workdir) == {"fleet.u1": 0, "fleet.Pump 2.b": 20}


def test_cameras_and_waveforms_get_a_model_for_each_asset(workdir, use, monkeypatch):
    cameras.install(workdir, monkeypatch)
    for asset, count in (("a", 50), ("b", 60)):
        (workdir / "kept" / asset).mkdir(parents=True)
        for number, body in enumerate(cameras.good(count)):
            (workdir / f"kept/{asset}/{number}.png").write_bytes(body)
        bursts = np.random.default_rng(0).normal(size=(count, 128)).tolist()
        lines = (json.dumps({"fs": 6400, "value": burst}) + "\n" for burst in bursts)
        (workdir / f"{asset}.jsonl").write_text("".join(lines))
    (workdir / "offnominal.toml").write_text(
        '[monitors.cam]\ntopic = "c/{asset}"\ndetector = "template"\nhistory = "kept/{asset}"\n'
        '[monitors.vib]\ntopic = "v/{asset}"\ndetector = "svdd"\nkind = "waveform"\nhistory = "{asset}.jsonl"'
    )
    fitted = {each["monitor"]: each["steps"] for each in json.loads(output(train, "fit", "--json"))}
    assert fitted == {"cam.a": 50, "cam.b": 60, "vib.a": 50, "vib.b": 60}
    for name, path in (("cam", "kept/{asset}"), ("vib", "{asset}.jsonl")):
        assert [row["asset"] for row in rows("score", name, path)] == ["a"] * 50 + ["b"] * 60


def test_the_running_agent_scores_each_asset_with_its_own_model(site, broker, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})
    monkeypatch.chdir(site.folder)
    fleet.write(site.folder)
    fleet.write(site.folder / "later", 1000, 50, [*FLOWS, "new"])
    site.configure(fleet.config(BY_PATH) + fleet.config(BY_FIELD).replace("fleet", "table")).start(wait=False)
    output(train, "fit")
    site.wait_until_ready()
    for name, form in (("fleet", BY_PATH), ("table", BY_FIELD)):
        output(agent, "replay", name, LATER[form], "--speed=0")
        for asset in FLOWS:
            own = {"monitor": f"{name}.{asset}"}
            eventually(lambda own=own: site.metric("samples_total", **own) == 50)
            assert site.metric("samples_total", verdict="normal", **own) > 40
        assert eventually(lambda name=name: site.state(f"{name}.new")) == "no_model"
