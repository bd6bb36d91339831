import pytest
from click.testing import CliRunner

from offnominal_agent.cli import main as agent
from offnominal_agent.config.load import parse_config
from tests.support.commands import PUMP, refusal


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
        (PUMP + 'period = "0.0001ms"', "more than zero"),
        (PUMP + "delay = 1000000000", "delay"),
        (PUMP + 'run_when = "amps"', "not a condition"),
        (PUMP + 'timezone = "Mars"', 'timezone "Mars"'),
        (PUMP + 'kind = "frames"', "does not suit"),
        (PUMP + 'kind = "sensors"', 'kind = "sensors" is not known. Use one of: frames, series'),
        (PUMP + 'format = "xml"', 'format = "xml" is not known. Use one of: auto, sparkplug, json'),
        (PUMP + "alarm_rate = 5", "alarm_rate"),
        (PUMP.replace("plant/pump", "plant/#/x"), "after #"),
        (PUMP.replace("monitors.pump", 'monitors."../x"'), "a name has"),
        ('[broker]\nurl = "http://x"\n' + PUMP, "mqtt://HOST:1883"),
        ('[broker]\nusername = "a"\npassword_env = "NOT_SET_HERE"\n' + PUMP, "NOT_SET_HERE"),
        ('[web]\nlisten = "8750"\n' + PUMP, "not an address"),
        ("[monitors.pump", "not valid TOML"),
        (PUMP + "delay =\u00a03", "Line 5 has an invisible character (U+00A0, no-break space)"),
        (PUMP + "\u200bdelay = 3", "U+200B, zero width space"),
        (PUMP + "mode = \u201crecipe\u201d", "left double quotation mark). Use straight quotes"),
        (PUMP + 'mode = "recipe\u201d\n', "right double quotation mark"),
        (PUMP + "missing = [\u2212999]", "minus sign"),
        (PUMP + 'run_when = "amps \u2265 2"', "Line 5 has \u2265 (U+2265, greater-than or equal to)"),
        (PUMP.replace("rapp", "rapp\u2060"), "Line 3 has an invisible character (U+2060, word joiner)"),
        ("monitors = 3", "a table of its own"),
        ("", "no monitors"),
    ],
)
def test_a_bad_config_gets_one_message_and_nothing_is_written(workdir, config, words):
    (workdir / "offnominal.toml").write_text(config)
    message = refusal(agent, "check")
    assert words in message
    assert message.count("\n") == 1
    assert not (workdir / "data").exists()


def test_a_detector_may_be_named_in_any_letter_case(workdir):
    config = PUMP.replace('"rapp"', '["RaPP", "DSHDD"]') + "options.RAPP.depth = 3"
    monitor = parse_config(config, workdir).monitor("pump")
    assert {name: monitor.options_for(name) for name in monitor.detectors} == {
        "rapp": {"depth": 3},
        "dshdd": {},
    }


def test_a_password_in_the_url_is_refused_without_being_shown(workdir):
    (workdir / "offnominal.toml").write_text('[broker]\nurl = "mqtt://me:s3cret@127.0.0.1"\n' + PUMP)
    assert "s3cret" not in refusal(agent, "check")


@pytest.mark.parametrize("options", ['options.backbone = "net"', 'options.patches.backbone = "net"'])
def test_an_option_that_names_a_folder_is_relative_to_the_config(tmp_path, options):
    config = f'[monitors.line]\ntopic = "a"\ndetector = "patches"\n{options}'
    assert parse_config(config, tmp_path).monitor("line").options_for("patches") == {"backbone": "net"}
    (tmp_path / "net").mkdir()
    assert parse_config(config, tmp_path).monitor("line").options_for("patches") == {
        "backbone": str(tmp_path / "net")
    }


def test_check_names_an_invisible_character_inside_a_valid_topic(workdir):
    (workdir / "offnominal.toml").write_text("# pasted\u00a0\n" + PUMP.replace("plant/", "plant/\u200b"))
    done = CliRunner().invoke(agent, ["check"])
    assert (done.exit_code, done.stderr.count("Note")) == (0, 1)
    assert "Line 3 has an invisible character (U+200B, zero width space)" in done.stderr


def test_a_config_in_another_encoding_is_told_how_to_be_saved(workdir):
    (workdir / "offnominal.toml").write_text(f"{PUMP}# 20 °C", encoding="cp1252")
    assert "line 5 is not UTF-8. Save" in refusal(agent, "check")
