import pytest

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
