"""What the commands do with good and bad input."""

import pytest
from click.testing import CliRunner

from offnominal_agent.cli import main as agent
from offnominal_training.cli import main as train
from tests.support.commands import PUMP, output, refusal
from tests.support.plant import START, readings, write_csv


def test_a_subcommand_given_to_the_wrong_command_points_to_the_other():
    assert "`offnominal-train` fits" in CliRunner().invoke(agent, ["fit"]).stderr


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (PUMP.replace("rapp", "svdd"), 'detector was "rapp" and is now "svdd"'),
        (PUMP + 'ignore = ["amps"]', '"amps"'),
    ],
)
def test_a_model_that_does_not_match_its_monitor_is_refused_with_the_difference(
    workdir, pump_bundles, config, words
):
    (workdir / "offnominal.toml").write_text(config)
    assert words in refusal(agent, "check")
    assert words in refusal(train, "score", "pump", write_csv(workdir / "new.csv", readings(50), START))


@pytest.mark.parametrize("name", ["model.json", "arrays.safetensors"])
def test_one_changed_byte_in_a_bundle_is_found(workdir, pump_bundles, name):
    path = pump_bundles.folder / pump_bundles.current() / name
    body = bytearray(path.read_bytes())
    body[len(body) // 2] ^= 1
    path.write_bytes(body)
    assert "damaged" in refusal(agent, "check")


def test_commands_name_what_does_not_exist(workdir):
    assert 'no monitor "pmp"' in refusal(train, "fit", "pmp")
    assert "pump.csv" in refusal(train, "fit")
    assert "no model yet" in refusal(train, "score", "pump", "pump.csv")
    assert "no episode 7" in refusal(agent, "review", "label", 7, "fault")
    assert "offnominal init" in refusal(agent, "check", "-c", "other.toml")
    assert "stopped" in output(agent, "status")
