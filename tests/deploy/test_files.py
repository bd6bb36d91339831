"""Each deployment file, checked by its own tool as far as that goes without an engine or an init system."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from deploy import generate
from offnominal_agent.cli import main as offnominal
from offnominal_agent.config import Broker
from offnominal_agent.config.load import load_config
from offnominal_agent.errors import UserError
from offnominal_agent.sources.mqtt.client import connect
from offnominal_agent.web.access import check_exposure
from offnominal_training.cli import main as offnominal_train
from tests.support.needs import lacking, program
from tests.support.services import BIN, eventually, free_port, listening

DEPLOY = generate.HERE
PASSWORDS = {"MQTT_PASSWORD": "one $ecret", "GRAFANA_PASSWORD": "another"}


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def compose(*files, **variables):
    """The client alone does this, and contacts no engine."""
    if shutil.which("docker") and run("docker", "compose", "version").returncode == 0:
        client = ["docker", "compose"]
    elif shutil.which("docker-compose"):
        client = ["docker-compose"]
    else:
        lacking("Docker Compose 2 or newer: Docker's plug-in, or conda-forge's docker-compose")
    named = [word for file in ("compose.yaml", *files) for word in ("-f", DEPLOY / file)]
    env = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ} | variables
    return run(*client, "--env-file", os.devnull, *named, "config", env=env)


def test_generated_files_are_up_to_date():
    stale = [path.name for path, text in generate.files().items() if path.read_text() != text]
    assert not stale, "run: python -m deploy.generate"


def test_promtool_accepts_the_config_and_the_rules_pass_their_tests():
    promtool = program("promtool", "prometheus")
    for arguments in (("check", "config", "prometheus.yml"), ("test", "rules", "alerts.test.yml")):
        done = run(promtool, *arguments, cwd=DEPLOY / "prometheus")
        assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_tested_and_means_the_same_to_grafana():
    tested = (DEPLOY / "prometheus/alerts.test.yml").read_text()
    provisioning = DEPLOY / "grafana/provisioning"
    [source] = yaml.safe_load((provisioning / "datasources/offnominal.yml").read_text())["datasources"]
    alerting = yaml.safe_load((provisioning / "alerting/offnominal.yml").read_text())
    assert set(alerting) == {"apiVersion", "groups"}
    for rule in (rule for group in alerting["groups"] for rule in group["rules"]):
        assert rule["title"] in tested
        assert len(rule["uid"]) <= 40
        assert rule["data"][0]["datasourceUid"] == source["uid"]
        assert "$value" not in rule["annotations"]["summary"]
        # Grafana would read it as an environment variable.
        assert "$" not in json.dumps(rule | {"annotations": None})


@pytest.fixture
def units(tmp_path):
    """systemd checks that each program exists, so the units name this environment's."""
    for unit in (DEPLOY / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/offnominal/bin", str(BIN)))
    return tmp_path


def test_systemd_has_no_remark_on_the_units(units):
    names = [unit.name.replace("@", "@0-3") for unit in units.iterdir()]
    done = run(program("systemd-analyze", "systemd"), "verify", *(units / name for name in names))
    assert done.returncode == 0, done.stderr
    assert "offnominal" not in done.stdout + done.stderr


@pytest.mark.parametrize("name", ["offnominal.service", "offnominal-retrain.service"])
def test_systemd_rates_each_service_as_confined(units, name):
    done = run(
        program("systemd-analyze", "systemd"), "security", "--offline=true", "--threshold=20", units / name
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("unit", sorted(DEPLOY.glob("systemd/*.service")), ids=lambda path: path.name)
def test_each_service_loads_the_gpu_modules_before_its_devices_are_looked_up(unit):
    for key in ("Wants", "After"):
        named = " ".join(re.findall(rf"^{key}=(.*)", unit.read_text(), re.MULTILINE)).split()
        assert {"modprobe@nvidia.service", "modprobe@nvidia_uvm.service"} <= set(named)


def test_the_commands_in_the_units_and_the_manual_exist():
    files = [*(DEPLOY / "systemd").iterdir(), DEPLOY / "compose.yaml", DEPLOY.parent / "docs/operations.md"]
    text = "".join(file.read_text() for file in files)
    pattern = r"(?:bin/|`|agent |19 )(offnominal(?:-train)?) ([a-z]+)((?: --[a-z]+)?)"
    found = set(re.findall(pattern, text))
    assert ("offnominal", "run", " --shard") in found
    for name, word, option in found:
        command = (offnominal if name == "offnominal" else offnominal_train).commands[word]
        assert not option or option.strip() in [each for param in command.params for each in param.opts]


@pytest.mark.parametrize("lacks", PASSWORDS)
def test_compose_refuses_to_start_without_each_password(lacks):
    done = compose(**PASSWORDS | {lacks: ""})
    assert done.returncode != 0
    assert lacks in done.stderr


@pytest.mark.parametrize("more", [(), ("compose.cuda.yaml",)])
def test_the_stack_is_confined_and_on_loopback_and_mounts_files_that_exist(more):
    done = compose(*more, **PASSWORDS)
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert ("TORCH_INDEX" in services["agent"]["build"].get("args", {})) == bool(more)
    for service in services.values():
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(Path(each["source"]).exists() for each in service["volumes"] if each["type"] == "bind")


def test_the_stacks_page_is_refused_until_it_has_a_user(site):
    text = (DEPLOY / "site/offnominal.toml").read_text()
    site.config.write_text(text.replace("/data/offnominal", "data"))
    with pytest.raises(UserError, match="users add"):
        check_exposure(load_config(site.config))
    added = run(
        BIN / "offnominal", "users", "add", "engineer", cwd=site.folder, input="a long enough phrase\n"
    )
    assert added.returncode == 0, added.stderr
    check_exposure(load_config(site.config))


def test_the_image_copies_only_what_the_build_can_see_and_does_not_run_as_root():
    text = (DEPLOY / "Dockerfile").read_text()
    allowed = re.findall(r"^!([\w.]+)", (DEPLOY.parent / ".dockerignore").read_text(), re.MULTILINE)
    copied = [
        word for line in re.findall(r"^COPY (?!--from)(.*)", text, re.MULTILINE) for word in line.split()[:-1]
    ]
    assert sorted(copied) == sorted(allowed)
    assert all((DEPLOY.parent / name).exists() for name in copied)
    assert re.findall(r"^USER (\d+)", text, re.MULTILINE) == ["10001"]


def test_the_images_health_check_follows_the_agent(site, broker):
    line = re.search(r'CMD (\["python".*)', (DEPLOY / "Dockerfile").read_text())[1]
    _, *arguments = json.loads(line.replace("9750", str(site.metrics_port)))
    site.configure('[monitors.pump]\ntopic = "plant/pump"\ndetector = "rapp"').start()
    eventually(lambda: run(BIN / "python", *arguments).returncode == 0)
    broker.stop()
    eventually(lambda: run(BIN / "python", *arguments).returncode == 1)


@pytest.fixture
def stack_broker(tmp_path):
    """The Compose stack's broker by its own script, moved to a folder and a loopback port of the test's."""
    port, folder = free_port(), tmp_path / "mosquitto"
    shutil.copytree(DEPLOY / "mosquitto", folder / "config")
    (folder / "data").mkdir()
    for file in (folder / "config/start.sh", folder / "config/mosquitto.conf"):
        text = file.read_text().replace("/mosquitto/", f"{folder}/")
        user = "user root\n" if os.geteuid() == 0 else ""
        file.write_text(text.replace("listener 1883", f"{user}log_dest none\nlistener {port} 127.0.0.1"))
    path = os.pathsep.join([str(Path(program("mosquitto")).parent), os.environ["PATH"]])
    process = subprocess.Popen(["sh", folder / "config/start.sh"], env=PASSWORDS | {"PATH": path})
    try:
        eventually(lambda: listening(port), 20)
        yield port
    finally:
        process.terminate()
        process.wait()


def test_the_stacks_broker_wants_the_password_and_queues_past_mosquittos_default(stack_broker, monkeypatch):
    url = f"mqtt://127.0.0.1:{stack_broker}"
    with pytest.raises(UserError, match="refused"), connect(Broker(url=url)):
        pass
    subscribe = [program("mosquitto_sub", "mosquitto-clients"), "-h", "127.0.0.1", "-p", stack_broker]
    subscribe += [
        *shlex.split("-c -i absent -q 1 -t plant -W 20 -u offnominal -P"),
        PASSWORDS["MQTT_PASSWORD"],
    ]
    assert run(*subscribe, "-E").returncode == 0
    monkeypatch.setenv("MQTT_PASSWORD", PASSWORDS["MQTT_PASSWORD"])
    with connect(Broker(url=url, username="offnominal", password_env="MQTT_PASSWORD")) as client:
        sent = [client.publish("plant", str(number), 1) for number in range(1500)]
        sent[-1].wait_for_publish(60)
    assert run(*subscribe, "-C", 1500).stdout.split() == list(map(str, range(1500)))
