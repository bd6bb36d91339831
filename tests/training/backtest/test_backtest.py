import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from offnominal_agent import kinds
from offnominal_agent.config.load import load_config
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.store.bundles import Bundles
from offnominal_detectors.rapp.scorer import RappScorer
from offnominal_training.backtest.metrics import EpisodeSpans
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


@given(
    st.lists(st.tuples(st.integers(40, 560), st.integers(1, 40), st.floats(0.3, 3)), max_size=5),
    st.integers(1, 5),
)
def test_episodes_are_those_that_the_agent_would_open(config, bumps, delay):
    monitor = replace(load_config(config).monitor("pump"), delay=delay, clear_after=10)
    model = Bundles(config.parent / "data", "pump").load_for(monitor)
    values = running(600, 0, *((at, at + length, "temperature", size) for at, length, size in bumps)).values
    run = run_model(monitor, model, [plant.samples(values, 0, NAMES)])
    found, times = (
        EpisodeSpans.of(kinds.of(monitor).episode_rule(model.layout.period), run.steps.verdicts),
        run.steps.times,
    )
    assert list(zip(times[found.first], times[found.last], found.alarmed >= 0, strict=True)) == [
        (episode.started, episode.ended, episode.verdict == "anomaly") for episode in run.episodes
    ]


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
    config = tmp_path / "c.toml"
    config.write_text('[monitors.line]\ntopic = "a"\ndetector = "template"\nhistory = "normal"')
    train(config, "fit")
    assert (
        "Faults caught: 3 of 4"
        in train(config, "backtest", "line", tmp_path / "test", "-o", tmp_path / "r.html").stdout
    )
    assert (tmp_path / "r.html").read_text().count("data:image/jpeg") >= 3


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
