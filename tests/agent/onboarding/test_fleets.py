import pytest

from offnominal_agent import kinds
from offnominal_agent.cli import main as agent
from offnominal_agent.config.load import load_config
from offnominal_agent.kinds.histories import Histories
from tests.support import cameras, fleet, plant
from tests.support.commands import output


def init(folder, *arguments):
    """What it printed, the monitor, and the assets that a fit would find."""
    printed = output(agent, "init", "--force", *arguments)
    [monitor] = load_config(folder / "offnominal.toml").monitors.values()
    return printed, monitor, sorted(Histories(kinds.of(monitor), monitor.history).assets)


def write(folder, files, channels=plant.CHANNELS):
    """`files` gives the second at which each starts."""
    for seed, (name, start) in enumerate(files.items()):
        (path := folder / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        plant.write_csv(path, plant.readings(40, seed)[:, : len(channels)], start, channels)


@pytest.mark.parametrize(
    ("files", "history"),
    [
        ({"p_1.csv": 0, "p_2.csv": 3}, "{asset}.csv"),
        ({"p_1/a.csv": 0, "p_1/b.csv": 40, "p_2/a.csv": 0}, "{asset}"),
        ({"jan/p_1.csv": 0, "jan/p_2.csv": 0, "feb/p_1.csv": 40, "feb/p_2.csv": 40}, "*/{asset}.csv"),
        ({"p_1_2026-01.csv": 0, "p_1_2026-02.csv": 40, "p_2_2026-01.csv": 0}, "{asset}_*.csv"),
    ],
)
def test_files_of_one_period_with_the_same_columns_are_a_fleet(workdir, files, history):
    write(workdir, files)
    printed, monitor, assets = init(workdir, "logs")
    assert (monitor.history, monitor.topic) == (workdir / "logs" / history, "plant/{asset}/telemetry")
    assert assets == ["p_1", "p_2"]
    assert "logs: 2 assets, with a model for each: p_1, p_2." in printed


@pytest.mark.parametrize(
    ("files", "channels"),
    [({"a.csv": 0, "b.csv": 35}, plant.CHANNELS), ({"a.csv": 0, "b.csv": 0}, ("value",))],
    ids=["periods", "channels"],
)
def test_successive_periods_and_files_of_one_value_are_one_machine(workdir, files, channels):
    write(workdir, files, channels)
    _, monitor, assets = init(workdir, "logs")
    assert (monitor.history, assets) == (workdir / "logs", [])


def test_folders_that_each_hold_a_file_for_each_channel_are_a_fleet(workdir):
    write(workdir, dict.fromkeys(["a/amps.csv", "a/flow.csv", "b/amps.csv", "b/flow.csv"], 0), ("value",))
    printed, _, assets = init(workdir, "logs")
    assert assets == ["a", "b"] and "Channels: amps, flow." in printed


def test_a_copy_of_an_export_is_no_second_machine(workdir):
    write(workdir, {"a.csv": 0})
    (workdir / "logs/a (1).csv").write_text((workdir / "logs/a.csv").read_text())
    assert init(workdir, "logs")[2] == []


@pytest.mark.parametrize(
    ("path", "given", "topic", "field"),
    [
        ("hist/{asset}.csv", "site/u1/data", "site/{asset}/data", None),
        ("hist/{asset}.csv", "site", "site/{asset}", None),
        ("all.csv", "site/all", "site/all", "machine"),
        ("all.csv", "site/+/data", "site/+/data", None),
    ],
)
def test_either_the_topic_or_a_field_names_the_asset(workdir, path, given, topic, field):
    fleet.write(workdir, count=40)
    printed, monitor, assets = init(workdir, path, "--topic", given)
    assert (monitor.topic, monitor.asset_field, assets) == (topic, field, ["Pump 2.b", "u1"])
    assert ("Warning" in printed) == (given != topic)


def test_one_assets_faults_are_not_skipped_for_all(workdir):
    fleet.write(workdir, count=40)
    header, *rows = (workdir / "all.csv").read_text().splitlines()
    labelled = [f"{row},{'bad' if at < 9 else 'good'}" for at, row in enumerate(rows)]
    (workdir / "all.csv").write_text("\n".join([f"{header},label", *labelled]))
    printed, monitor, _ = init(workdir, "all.csv")
    assert monitor.ignore == ("label",)
    assert "asset,start,end,kind" in printed and "  offnominal-train fit\n" in printed


def test_each_camera_is_fitted_on_its_own_good_images(workdir):
    for name in ("a/good", "a/bad", "b/good"):
        (workdir / "cams" / name).mkdir(parents=True)
        (workdir / "cams" / name / "1.bmp").write_bytes(cameras.encoded(cameras.scene(0), "BMP"))
    _, monitor, assets = init(workdir, "cams/{asset}")
    assert (monitor.kind, monitor.history, assets) == ("frames", workdir / "cams/{asset}/good", ["a", "b"])
