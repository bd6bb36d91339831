import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from offnominal_agent.cli import main
from offnominal_agent.config.load import load_config
from offnominal_agent.files.tables import Table
from offnominal_agent.onboarding import draft
from offnominal_training.data.time_ranges import Selection
from offnominal_training.fit import fit_all
from tests.support import plant
from tests.support.services import eventually


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(*arguments, status=0):
    done = CliRunner().invoke(main, ["init", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def only_monitor(folder):
    [monitor] = load_config(folder / "offnominal.toml").monitors.values()
    return monitor


def with_column(path, name, cells, values=None):
    values = plant.readings(len(cells)) if values is None else values
    lines = plant.write_csv(path, values).read_text().splitlines()
    path.write_text("".join(f"{line},{cell}\n" for line, cell in zip(lines, [name, *cells], strict=True)))
    return path


def with_stops(count=1200):
    values = plant.readings(count)
    stopped = np.arange(count) % 400 >= 340
    values[stopped, :3] = np.random.default_rng(1).uniform(0, 0.1, (stopped.sum(), 3)).round(3)
    return values, stopped


def fit_command(output):
    [line] = [line for line in output.splitlines() if line.startswith("  offnominal-train fit")]
    return shlex.split(line)


def test_the_printed_commands_lead_to_a_model_that_scores_live_and_knows_the_stops(site, broker):
    values, _ = with_stops()
    with_column(site.folder / "pump.csv", "fault", [int(100 <= row < 150) for row in range(1200)], values)
    output = site.run(
        "offnominal", "init", "pump.csv", "--broker", broker.url, "--topic", "plant/pump"
    ).stdout
    with site.config.open("a") as config:
        config.write(f'[web]\nlisten = "127.0.0.1:{site.web_port}"\n')
        config.write(f'[metrics]\nlisten = "127.0.0.1:{site.metrics_port}"\n')
    site.run(*fit_command(output))
    site.start()
    broker.publish("plant/pump", plant.payloads(values[:400], start=2000))
    eventually(lambda: site.metric("samples_total", monitor="pump") == 400)
    assert site.metric("samples_total", verdict="normal") > 200
    assert site.state("pump") == "machine_off"
    assert site.metric("episodes_total", verdict="anomaly") == 0


def test_an_existing_config_is_replaced_only_with_force(tmp_path):
    plant.write_csv(tmp_path / "pump.csv", plant.readings(50))
    (tmp_path / "offnominal.toml").write_text("# mine")
    assert "--force" in init("pump.csv", status=1)
    assert (tmp_path / "offnominal.toml").read_text() == "# mine"
    init("pump.csv", "--force")
    assert only_monitor(tmp_path).history == tmp_path / "pump.csv"


@pytest.mark.parametrize(
    "option", [("--topic", "a/#/b"), ("--name", "a.b"), ("--broker", "http://x"), ("--timezone", "Mars")]
)
def test_nothing_is_written_that_the_agent_would_refuse(tmp_path, option):
    plant.write_csv(tmp_path / "pump.csv", plant.readings(50))
    init("pump.csv", *option, status=1)
    assert not (tmp_path / "offnominal.toml").exists()


def test_history_is_relative_to_the_config_and_the_commands_name_it(tmp_path):
    file = plant.write_csv(tmp_path / 'Kühler "A" \\ [2].csv', plant.readings(50))
    output = init(file.name, "-c", "my site/offnominal.toml")
    config = load_config(tmp_path / "my site/offnominal.toml")
    assert config.monitors["Kühler-A-2"].history.resolve() == file
    assert 'history = "../' in (tmp_path / "my site/offnominal.toml").read_text()
    assert fit_command(output)[-2:] == ["-c", "my site/offnominal.toml"]


@given(text=st.text(min_size=1))
def test_any_text_stays_text_in_the_config(text, tmp_path_factory):
    settings = [draft.Setting("topic", text, text), draft.Setting("detector", "rapp")]
    settings.append(draft.Setting("mode", text, active=False))
    name = draft.monitor_name(text)
    config = draft.checked([], [draft.Draft(name, text, settings, [text])], tmp_path_factory.getbasetemp())
    assert [(key, each.topic, each.mode) for key, each in config.monitors.items()] == [(name, text, None)]


def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path):
    (tmp_path / "a.csv").write_text("time,amps\n01/02/2025 10:00,1.5\n01/02/2025 10:01,2.5\n")
    assert "--date-order" in init("a.csv", status=1)
    init("a.csv", "--date-order", "dmy", "--timezone", "Europe/Berlin", "--decimal", ".")
    monitor = only_monitor(tmp_path)
    assert (monitor.date_order, monitor.timezone, monitor.decimal) == ("dmy", "Europe/Berlin", ".")


@pytest.mark.parametrize(
    ("name", "normal", "fault", "every", "option"),
    [
        ("anomaly", 0, 1, 300, "--skip"),
        ("Label", "ok", "leak", 300, "--skip"),
        ("label", "good", "bad", 300, "--skip"),
        ("is_fault", 0, 1, 50, "--use"),
    ],
)
def test_labels_are_ignored_and_the_fit_command_keeps_faults_out(
    tmp_path, name, normal, fault, every, option
):
    marked = np.arange(600) % every >= every - 10
    output = init(with_column(tmp_path / "a.csv", name, np.where(marked, fault, normal)))
    monitor = only_monitor(tmp_path)
    assert monitor.ignore == (name,)
    assert f"marks {marked.sum()} of 600 rows" in output
    words = fit_command(output)[2:]
    assert set(words[::2]) == {option}
    ranges = (words[1::2], []) if option == "--use" else ([], words[1::2])
    allowed = Selection.parse(*ranges, monitor).allows(plant.samples(plant.readings(600)).times)
    assert not (allowed & marked).any()
    assert allowed.sum() == (40 if option == "--use" else 580)


def test_a_label_that_marks_nothing_brings_no_warning_and_a_reading_is_no_label(tmp_path):
    assert "Warning" not in init(with_column(tmp_path / "a.csv", "anomaly", [0] * 100))
    init(with_column(tmp_path / "a.csv", "fault_current", [3, 4] * 50), "--force")
    assert only_monitor(tmp_path).ignore == ()


def test_stops_give_a_condition_on_the_motor_that_parts_them_from_running(tmp_path):
    values, stopped = with_stops()
    assert "3 stops" in init(plant.write_csv(tmp_path / "a.csv", values))
    condition = only_monitor(tmp_path).run_when
    assert (condition.channel, condition.operator) == ("amps", ">")
    assert ((values[:, 2] > float(condition.value)) == ~stopped).all()


@pytest.mark.parametrize(
    ("seconds", "run", "stops"), [(1, 40, True), (1, 9, True), (1, 4, False), (3600, 11, True)]
)
def test_the_config_for_a_machine_of_short_runs_can_be_fitted(tmp_path, seconds, run, stops):
    values = plant.readings(600)
    values[np.arange(600) % (run + 13) >= run, :3] = 0
    rows = (f"{plant.START + at * seconds},{','.join(map(str, row))}" for at, row in enumerate(values))
    (tmp_path / "a.csv").write_text("\n".join([f"time,{','.join(plant.CHANNELS)}", *rows]))
    init("a.csv")
    assert (only_monitor(tmp_path).run_when is not None) == stops
    [(_, model)] = fit_all(load_config(tmp_path / "offnominal.toml"))
    assert model.report.steps > 0.3 * np.count_nonzero(values[:, 0])


def test_stops_are_found_in_channels_whose_names_say_nothing(tmp_path):
    init(plant.write_csv(tmp_path / "a.csv", with_stops()[0], channels=("a1", "a2", "a3", "a4")))
    assert only_monitor(tmp_path).run_when.channel in ("a1", "a2", "a3")


@pytest.mark.parametrize(
    ("name", "on", "off", "condition"),
    [("state", "RUN", "STOP", "state == RUN"), ("running", "true", "false", "running == 1")],
)
def test_a_state_column_is_preferred_to_a_reading(tmp_path, name, on, off, condition):
    values, stopped = with_stops()
    init(with_column(tmp_path / "a.csv", name, np.where(stopped, off, on), values))
    assert str(only_monitor(tmp_path).run_when).casefold() == condition.casefold()


@pytest.mark.parametrize("column", [0, 2])
def test_one_sensor_that_reads_zero_is_no_stop(tmp_path, column):
    values = plant.readings(1200)
    values[400:600, column] = 0
    init(plant.write_csv(tmp_path / "a.csv", values))
    assert only_monitor(tmp_path).run_when is None


def test_a_halt_that_is_labelled_as_a_fault_is_no_stop(tmp_path):
    values, stopped = with_stops()
    init(with_column(tmp_path / "a.csv", "fault", stopped.astype(int), values))
    assert only_monitor(tmp_path).run_when is None


def test_a_mode_and_a_sentinel_are_suggested_in_lines_that_work_when_uncommented(tmp_path):
    values = plant.readings(200)
    values[50:55, 1] = -999
    init(with_column(tmp_path / "a.csv", "recipe", ["small"] * 100 + ["large"] * 100, values))
    config = tmp_path / "offnominal.toml"
    assert (only_monitor(tmp_path).mode, only_monitor(tmp_path).missing) == (None, ())
    config.write_text(config.read_text().replace("# mode =", "mode =").replace("# missing =", "missing ="))
    assert (only_monitor(tmp_path).mode, only_monitor(tmp_path).missing) == ("recipe", (-999,))


def test_an_image_folder_gives_a_camera_fitted_on_its_good_images(tmp_path):
    for name in ("caps/good/1.png", "caps/scratched/1.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("L", (8, 8)).save(tmp_path / name)
    init("caps")
    assert (only_monitor(tmp_path).kind, only_monitor(tmp_path).history) == ("frames", tmp_path / "caps/good")


def test_a_picture_beside_a_folder_of_exports_makes_no_camera(tmp_path):
    (tmp_path / "logs").mkdir()
    plant.write_csv(tmp_path / "logs/1.csv", plant.readings(50))
    Image.new("L", (8, 8)).save(tmp_path / "logs/plot.png")
    init("logs")
    assert only_monitor(tmp_path).kind == "series"


def test_a_file_of_bursts_gives_a_waveform_monitor(tmp_path):
    bursts = np.random.default_rng(0).normal(size=(3, 128)).tolist()
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"fs": 6400, "value": b}) + "\n" for b in bursts))
    init("a.jsonl")
    assert only_monitor(tmp_path).kind == "waveform"


def test_real_files_load_and_only_the_solar_farm_at_night_shows_a_stop(tmp_path, data):
    with_a_stop = []
    for file in [*data.glob("exports/*"), *data.glob("skab/other/*"), data / "skab/valve1/3.csv"]:
        init(file, "--force")
        monitor = only_monitor(tmp_path)
        assert not {"anomaly", "changepoint"} & set(Table(monitor.history, monitor).channels)
        with_a_stop += [file.name] if monitor.run_when else []
    assert with_a_stop == ["pv_das_export.csv"]


@pytest.mark.parametrize(("row_of_units", "suffix"), [(",[l/min],°C,-,\n", ""), (",l/min,,-,\n", " °C")])
def test_angles_and_units_are_set_and_suggested_conditions_load_once_uncommented(
    tmp_path, row_of_units, suffix
):
    rows = (f"{plant.START + row},3{row},2.{row}{suffix},9{row},{340 + row / 9}\n" for row in range(50))
    (tmp_path / "fan.csv").write_text(f"time,flow,temp,load,wind_direction\n{row_of_units}{''.join(rows)}")
    init("fan.csv")
    monitor = only_monitor(tmp_path)
    assert (monitor.angles, monitor.conditions) == (("wind_direction",), ())
    config = tmp_path / "offnominal.toml"
    config.write_text(config.read_text().replace("# conditions =", "conditions ="))
    monitor = only_monitor(tmp_path)
    assert (monitor.conditions, monitor.units) == (("load",), {"flow": "l/min", "temp": "°C"})


def test_a_layout_is_written_down_shown_and_can_be_overruled(tmp_path):
    rows = "".join(f"14.03.2026 08:00:{at:02};Öl;{at},5;{int(at == 1)}\n" for at in range(40))
    (tmp_path / "a.csv").write_text(f"Export\nZeit;VarName;VarValue;Quality\n{rows}", "cp1252")
    shown = [line.split() for line in init("a.csv").splitlines()]
    assert ["2026-03-14T08:00:01Z", "missing"] in shown and ["2026-03-14T08:00:02Z", "2.5"] in shown
    written = {
        "encoding": "cp1252",
        "separator": ";",
        "header_rows": (2,),
        "decimal": ",",
        "date_order": "dmy",
    }
    written |= {"time_field": "Zeit", "tag_field": "VarName", "value_field": "VarValue"}
    written |= {"quality_field": "Quality", "good_quality": (0,)}
    assert {key: getattr(only_monitor(tmp_path), key) for key in written} == written
    init("a.csv", "--force", "--good-quality", "0,1")
    assert only_monitor(tmp_path).good_quality == (0, 1)
