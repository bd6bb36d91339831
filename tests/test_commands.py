"""What the commands do with good and bad input."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from offnominal_agent.cli import main as agent
from offnominal_agent.config.load import parse_config
from offnominal_agent.store.bundles import Bundles
from offnominal_training.cli import main as train
from tests.support.plant import CHANNELS, START, readings, write_csv

PUMP = '[monitors.pump]\ntopic = "plant/pump"\ndetector = "rapp"\nhistory = "pump.csv"\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "offnominal.toml").write_text(PUMP)
    return tmp_path


@pytest.fixture
def fitted(folder, pump_model):
    bundles = Bundles(folder / "data", "pump")
    bundles.activate(bundles.save(pump_model).version)
    return bundles


def output(program, *arguments):
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(program, *arguments):
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (PUMP + "ignor = []", 'unknown key "ignor". Did you mean "ignore"?'),
        ("[brokr]\n" + PUMP, 'Did you mean "broker"?'),
        (PUMP.replace("rapp", "rap"), 'no detector "rap"'),
        (PUMP.replace('"rapp"', '["rapp", "svdd"]') + "options.seed = 1", '"seed" belongs to no detector'),
        (PUMP + "options.rapp.depth = 3\noptions.seed = 1", "Put each under options.rapp."),
        ('[monitors.pump]\ndetector = "rapp"', "needs `topic`"),
        (PUMP + 'period = "soon"', "not a duration"),
        (PUMP + 'run_when = "amps"', "not a condition"),
        (PUMP + 'timezone = "Mars"', 'timezone "Mars"'),
        (PUMP + 'kind = "frames"', "does not suit"),
        (PUMP + "alarm_rate = 5", "alarm_rate"),
        (PUMP.replace("plant/pump", "plant/#/x"), "after #"),
        (PUMP.replace("monitors.pump", 'monitors."../x"'), "a name has"),
        ('[broker]\nurl = "http://x"\n' + PUMP, "mqtt://HOST:1883"),
        ('[broker]\nusername = "a"\npassword_env = "NOT_SET_HERE"\n' + PUMP, "NOT_SET_HERE"),
        ('[web]\nlisten = "8750"\n' + PUMP, "not an address"),
        ("[monitors.pump", "not valid TOML"),
        ("monitors = 3", "a table of its own"),
        ("", "no monitors"),
    ],
)
def test_a_bad_config_gets_one_message_and_nothing_is_written(folder, config, words):
    (folder / "offnominal.toml").write_text(config)
    message = refusal(agent, "check")
    assert words in message
    assert message.count("\n") == 1
    assert not (folder / "data").exists()


def test_a_detector_may_be_named_in_any_letter_case(folder):
    config = PUMP.replace('"rapp"', '["RaPP", "DSHDD"]') + "options.RAPP.depth = 3"
    monitor = parse_config(config, folder).monitor("pump")
    assert {name: monitor.options_for(name) for name in monitor.detectors} == {
        "rapp": {"depth": 3},
        "dshdd": {},
    }


def test_a_password_in_the_url_is_refused_without_being_shown(folder):
    (folder / "offnominal.toml").write_text('[broker]\nurl = "mqtt://me:s3cret@127.0.0.1"\n' + PUMP)
    assert "s3cret" not in refusal(agent, "check")


def test_a_files_name_is_not_taken_for_an_asset_of_the_monitor(folder):
    write_csv(folder / "pump.csv", readings(400))
    assert 'there is no monitor "pump.csv". Did you mean "pump"?' in refusal(train, "fit", "pump.csv")
    assert not (folder / "data/models").exists()


def test_a_subcommand_given_to_the_wrong_command_points_to_the_other():
    assert "`offnominal-train` fits" in CliRunner().invoke(agent, ["fit"]).stderr


def test_three_rows_get_a_refusal_that_says_how_many_are_needed(folder):
    write_csv(folder / "pump.csv", 50 + 1e-9 * readings(3))
    message = refusal(train, "fit")
    needed = int(message.split("At least ")[1].split()[0])
    assert not (folder / "data/models").exists()
    write_csv(folder / "pump.csv", readings(needed))
    assert "pump: model" in output(train, "fit")


def test_fit_learns_only_from_the_times_given(folder):
    values = readings(900)
    values[300:400, 0] = 1000
    write_csv(folder / "pump.csv", values)
    ranges = ["--use", "..2026-03-02 08:13:19", "--skip", "2026-03-02 08:05..2026-03-02T08:06:39Z"]
    [report] = json.loads(output(train, "fit", "--json", *ranges))
    bundles = Bundles(folder / "data", "pump")
    model = bundles.load(bundles.current())
    assert (report["last"], report["steps"]) == ("2026-03-02T08:13:19Z", 700 - 2 * (model.window - 1))
    assert model.layout.usual[1, 0] < 40


def test_score_gives_a_line_for_each_row_in_the_order_of_the_file(folder, fitted):
    ordered = write_csv(folder / "ordered.csv", readings(200))
    header, *rows = ordered.read_text().splitlines()
    order = np.random.default_rng(0).permutation([*range(200), 150])
    (folder / "mixed.csv").write_text("\n".join([header.upper(), *(rows[row] for row in order)]))
    pl.read_csv(ordered, try_parse_dates=True).write_parquet(folder / "ordered.parquet")
    title, *lines = output(train, "score", "pump", ordered).splitlines()
    assert (title, len(lines)) == ("time,score,verdict,reason", 200)
    assert output(train, "score", "pump", "mixed.csv").splitlines()[1:] == [lines[row] for row in order]
    assert output(train, "score", "pump", "ordered.parquet").splitlines()[1:] == lines


def test_a_missing_column_is_named(folder, fitted):
    write_csv(folder / "new.csv", readings(50), channels=("flow", "pressure_bar", *CHANNELS[2:]))
    message = refusal(train, "score", "pump", "new.csv")
    assert 'expects channel "pressure"' in message
    assert "pressure_bar" in message


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (PUMP.replace("rapp", "svdd"), 'detector was "rapp" and is now "svdd"'),
        (PUMP + 'ignore = ["amps"]', '"amps"'),
    ],
)
def test_a_model_that_does_not_match_its_monitor_is_refused_with_the_difference(
    folder, fitted, config, words
):
    (folder / "offnominal.toml").write_text(config)
    assert words in refusal(agent, "check")
    assert words in refusal(train, "score", "pump", write_csv(folder / "new.csv", readings(50), START))


@pytest.mark.parametrize("name", ["model.json", "arrays.safetensors"])
def test_one_changed_byte_in_a_bundle_is_found(folder, fitted, name):
    path = fitted.folder / fitted.current() / name
    body = bytearray(path.read_bytes())
    body[len(body) // 2] ^= 1
    path.write_bytes(body)
    assert "damaged" in refusal(agent, "check")


def test_commands_name_what_does_not_exist(folder):
    assert 'no monitor "pmp"' in refusal(train, "fit", "pmp")
    assert "pump.csv" in refusal(train, "fit")
    assert "no model yet" in refusal(train, "score", "pump", "pump.csv")
    assert "no episode 7" in refusal(agent, "review", "label", 7, "fault")
    assert "offnominal init" in refusal(agent, "check", "-c", "other.toml")
    assert "stopped" in output(agent, "status")
