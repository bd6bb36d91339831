import json
import os
import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from offnominal_agent import kinds
from offnominal_agent.config.load import load_config
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.store import episodes
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_detectors.rapp.scorer import RappScorer
from offnominal_training.cli import main
from tests.support import cameras, plant
from tests.support.models import run_model
from tests.support.recording import running

NAMES = ("<b>flow</b>", *plant.CHANNELS[1:])
PUMP = """
[monitors.pump]
topic = "a"
detector = "rapp"
history = "h.csv"
options.steps = 30
ignore = ["anom*"]
"""


def train(config, *arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "-c", str(config)], catch_exceptions=False)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtest")
    plant.write_csv(folder / "h.csv", plant.readings(800), -800, NAMES)
    (folder / "c.toml").write_text(PUMP)
    assert train(folder / "c.toml", "fit").exit_code == 0
    return folder / "c.toml"


def backtest(config, column, words, *options):
    """A leak that shows 20 s late, a fault that leaves no trace, and an unlabelled surge."""
    values = running(2000, 0, (320, 500, "flow", -5), (1500, 1600, "amps", 4)).values
    labels = np.zeros(2000, int)
    labels[300:500] = labels[900:1100] = 1
    rows = [[*row, words[label]] for row, label in zip(values.tolist(), labels, strict=True)]
    path = plant.write_csv(config.with_name("run.csv"), np.array(rows, object), 0, (*NAMES, column))
    return train(config, "backtest", "pump", path, "-o", config.with_name("r.html"), *options)


@pytest.mark.parametrize(
    ("column", "words", "options"),
    [
        ("Anomaly", (0, 1), []),
        ("Attack", (0, 1), []),
        ("label", ("good", "bad"), []),
        ("state", ("Normal", "leak"), ["--labels", "state"]),
        (
            "x",
            (0, 0),
            [
                f"--fault=2026-03-02 08:{span}"
                for span in ("05:00..2026-03-02 08:08:19", "15:00..2026-03-02 08:18:19")
            ],
        ),
    ],
)
def test_faults_delays_and_false_alarms_are_counted_with_no_point_adjustment(config, column, words, options):
    figures = json.loads(backtest(config, column, words, "--json", *options).stdout)["figures"]
    assert (figures["faults"], figures["caught"], figures["false_alarms"]) == (2, 1, 1)
    assert 22 <= figures["median_delay_seconds"] <= 26
    assert (
        figures["normal_seconds"]
        == 1600
        - Bundles(config.parent / "data", "pump").load_for(load_config(config).monitor("pump")).window
        + 1
    )
    assert figures["false_alarms_per_week"] == pytest.approx(604_800 / figures["normal_seconds"])
    assert 0.43 < figures["recall"] <= 0.45


def test_the_report_needs_nothing_else_and_keeps_names_as_text(config):
    printed = backtest(config, "anomaly", (0, 1)).stdout
    assert "Faults caught: 1 of 2" in printed
    assert re.search(r"Alarm at 2026-03-02 08:05:2\d: <b>flow</b> read", printed)
    page = config.with_name("r.html").read_text()
    assert page.count("<svg") == 5 and "false alarm</td>" in page and "missed</td>" in page
    assert "&lt;b&gt;flow&lt;/b&gt; read 2" in page and "<b>flow" not in page
    assert not re.search(r"<script|<link|src=|href=", page)


def test_without_labels_no_figure_is_claimed(config):
    told = json.loads(backtest(config, "x", (0, 1), "--json").stdout)
    assert (told["alarms"], told["figures"]) == (2, None)
    assert (
        train(
            config, "backtest", "pump", config.with_name("h.csv"), "-o", config.with_name("r.html")
        ).exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--labels", "truth"], '"truth"'), (["--fault", "2020-01-01..2020-01-02"], "nothing in")],
)
def test_labels_that_are_not_there_are_refused(config, options, message):
    done = backtest(config, "x", (0, 1), *options)
    assert done.exit_code == 1 and message in done.stderr


def logged(config, *rows):
    path = config.with_name("events.csv")
    path.write_text("\n".join(["start,end,kind", *rows]))
    return "--events", path


def test_the_episodes_are_the_records_that_the_agent_would_have_stored(config, tmp_path):
    told = json.loads(backtest(config, "x", (0, 0), "--json").stdout)
    monitor = load_config(config).monitor("pump")
    model = Bundles(config.parent / "data", "pump").load_for(monitor)
    chunks = kinds.of(monitor).open(config.with_name("run.csv")).chunks()
    with Database(tmp_path) as database, database.writing():
        for episode in run_model(monitor, model, (chunk.samples for chunk in chunks)).episodes:
            episodes.save(database, "pump", episode)
        stored = episodes.find(database)[::-1]
    assert len(stored) >= 2
    by_this_clock = {"recorded": 0, "alarm_recorded": 0}
    assert [each | by_this_clock for each in told["episodes"]] == [each | by_this_clock for each in stored]


def test_time_in_alarm_is_given_with_no_faults(config):
    told = json.loads(backtest(config, "x", (0, 0), "--json").stdout)
    assert 0.13 < told["time_in_alarm"] < 0.19 and told["budgets"] == []
    assert f"Time in alarm: {told['time_in_alarm']:.1%}" in backtest(config, "x", (0, 0)).stdout


def test_an_alarm_before_a_logged_failure_is_a_warning_and_not_false(config):
    options = logged(config, "2026-03-02 08:45:00,,<i>Seal</i> burst", "2020-01-01,,long ago")
    printed = backtest(config, "x", (0, 0), *options).stdout
    assert re.search(r"Warned 20 minutes ahead, by an alarm that lasted .*: amps", printed)
    assert "The first of 2 alarms came 40 minutes ahead" in printed
    assert "False alarms: 0" in printed and "not counted (1 of 2)" in printed
    page = config.with_name("r.html").read_text()
    assert "&lt;i&gt;Seal" in page and "<i>" not in page and "false alarm</td>" not in page
    told = json.loads(backtest(config, "x", (0, 0), "--json", *options).stdout)
    [failure] = told["failures"]
    assert told["episodes"][failure["warning"]["episode"] - 1]["drivers"][0]["channel"] == "amps"
    assert failure["warning"]["seconds_ahead"] == pytest.approx(1200, abs=10)


def test_each_budget_gives_what_a_model_with_its_limit_gives(config, tmp_path):
    options = "--json", *logged(config, "2026-03-02 08:05:00,2026-03-02 08:08:19,leak")
    told = json.loads(backtest(config, "x", (0, 0), *options).stdout)
    assert [each["value"] for each in told["budgets"]] == [0.1, 0.3, 1, 3, 10]
    [current] = [each for each in told["budgets"] if each["current"]]
    assert (current["alarms"], current["figures"]) == (told["alarms"], told["figures"])
    assert current["setting"] == "false_alarms_per_week"

    def stored(**changes):
        bundles = Bundles(config.parent / "data", "pump")
        model = bundles.load_for(load_config(config).monitor("pump"))
        version = bundles.save(replace(model, mode_models=[replace(model.mode_models[0], **changes)])).version
        return json.loads(backtest(config, "x", (0, 0), *options, "--model", version).stdout)

    rare, _ = stored(other_budgets=[(0.1, 1e30)])["budgets"]
    assert (rare["alarms"], rare["figures"]["caught"], rare["figures"]["reviewed_only"]) == (0, 0, 1)
    older = stored(other_budgets=[])
    assert older["budgets"] == [] and "Fit it again" in older["notes"][-1]


def test_a_fit_skips_the_times_in_a_file_of_events(config, tmp_path):
    for name in ("c.toml", "h.csv"):
        shutil.copy(config.with_name(name), tmp_path)
    config = tmp_path / "c.toml"
    _, path = logged(config, "2026-03-02 07:46:40,2026-03-02 07:49:59,ignore", "2026-04-01,,failure")
    said = train(config, "fit", "--skip", path).stdout
    assert "from 2026-03-02T07:50:" in said and "the 7 days before" in said
    refused = train(config, "fit", "--skip", logged(config, "2026-03-03,,failure")[1])
    assert refused.exit_code == 1 and "the 7 days before" in refused.stderr
    assert "cannot be read" in train(config, "fit", "--skip", "../gone.csv").stderr


def test_an_image_folder_is_labelled_by_its_folder_names(tmp_path, monkeypatch):
    cameras.install(tmp_path, monkeypatch)
    stained = [cameras.encoded(cameras.scene(seed, (10, 10))) for seed in range(3)]
    folders = {
        "normal": cameras.good(40),
        "test/good": cameras.good(5, 50),
        "test/stain": [*stained, b"broken"],
    }
    for name, images in folders.items():
        (tmp_path / name).mkdir(parents=True)
        for number, image in enumerate(images):
            (tmp_path / name / f"{number}.png").write_bytes(image)
            os.utime(tmp_path / name / f"{number}.png", (0, plant.START - number // 2))
    config = tmp_path / "c.toml"
    config.write_text('[monitors.line]\ntopic = "a"\ndetector = "template"\nhistory = "normal"')
    train(config, "fit")
    assert (
        "Faults caught: 3 of 4"
        in train(config, "backtest", "line", tmp_path / "test", "-o", tmp_path / "r.html").stdout
    )
    assert (tmp_path / "r.html").read_text().count("data:image/jpeg") >= 3
    told = json.loads(
        train(config, "backtest", "line", tmp_path / "test", "-o", tmp_path / "r.html", "--json").stdout
    )
    alarms = [each["started"] for each in told["episodes"] if each["verdict"] == "anomaly"]
    assert alarms == ["2026-03-02T08:00:00Z"] * 2 + ["2026-03-02T07:59:59Z"]
    assert (told["other_episodes"], told["figures"]["false_alarms"]) == (1, 0)
    assert [(each["setting"], each["figures"]["caught"]) for each in told["budgets"]] == [
        ("alarm_rate", 3)
    ] * 5


def test_a_spoiled_frame_in_a_video_does_not_hide_the_alarm_that_the_agent_raises(tmp_path, monkeypatch):
    cameras.install(tmp_path, monkeypatch)
    stained = [cameras.encoded(cameras.scene(seed, (10, 10))) for seed in range(4)]
    folders = {"normal": cameras.good(40), "test": [*stained[:2], b"broken", *stained[2:]]}
    for name, images in folders.items():
        (tmp_path / name).mkdir()
        for number, image in enumerate(images):
            (tmp_path / name / f"{number}.png").write_bytes(image)
    config = tmp_path / "c.toml"
    config.write_text(
        '[monitors.yard]\ntopic = "a"\ndetector = "template"\nhistory = "normal"\nfeed = "video"\ndelay = 3'
    )
    train(config, "fit")
    told = json.loads(
        train(config, "backtest", "yard", tmp_path / "test", "-o", tmp_path / "r.html", "--json").stdout
    )
    assert (told["alarms"], told["reviews"], told["unscored"]) == (1, 0, {"bad_input": 1})

    monitor = load_config(config).monitor("yard")
    live = run_model(
        monitor, Bundles(tmp_path / "data", "yard").load_for(monitor), ImageFolder(tmp_path / "test")
    )
    assert [(each.verdict, each.steps) for each in live.episodes if each.kind == "machine"] == [
        ("anomaly", 4)
    ]


def test_a_detector_that_cannot_explain_is_still_back_tested(config, monkeypatch):
    monkeypatch.setattr(RappScorer, "explain", lambda self, X: 1 / 0)
    said = backtest(config, "anomaly", (0, 1)).output
    assert "Faults caught: 1 of 2" in said
    assert ": Differs from normal\n" in said
    for text in (said, config.with_name("r.html").read_text()):
        assert "failed to explain its scores: ZeroDivisionError" in text
