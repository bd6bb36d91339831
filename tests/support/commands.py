"""Runs a command in this process."""

from click.testing import CliRunner

PUMP = '[monitors.pump]\ntopic = "plant/pump"\ndetector = "rapp"\nhistory = "pump.csv"\n'


def output(program, *arguments):
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(program, *arguments):
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr
