"""`offnominal demo`: the simulated plant, watched by the same commands that a real one would be."""

import subprocess
import tempfile
import time
from pathlib import Path

import click
from paho.mqtt.client import Client

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.config.load import load_config
from offnominal_agent.core.samples import DAY, SECOND
from offnominal_agent.demo.broker import embedded_broker, free_port
from offnominal_agent.demo.plant import FAN_PERIOD, Plant
from offnominal_agent.errors import UserError
from offnominal_agent.queries.status import AgentStatus
from offnominal_agent.runtime.daemon import serve
from offnominal_agent.sources.mqtt.client import connect
from offnominal_agent.store import episodes
from offnominal_agent.store.database import Database
from offnominal_agent.trainer import train_command

_HISTORY = {"pump": 6000, "bearing": 600, "camera": 240}
_FANS, _WORN_FAN = ("north", "south", "west"), "south"
_FAN_HISTORY, _FAN_DAYS, _SOUND_DAYS = 21 * DAY, 60, 3
"""The fans' last so many days are played at a day a second, and the wear begins after a few."""
_CONFIG = """\
[broker]
url = "mqtt://127.0.0.1:{broker}"
protocol = "3.1.1"

[web]
listen = "127.0.0.1:{web}"

[metrics]
listen = "127.0.0.1:{metrics}"

[monitors.pump]
topic = "plant/pump/telemetry"
detector = "rapp"
history = "pump.jsonl"

[monitors.bearing]
topic = "plant/motor/vibration"
kind = "waveform"
detector = "dshdd"
history = "bearing.jsonl"

[monitors.fans]
topic = "plant/fans/{{asset}}"
detector = "rapp"
history = "fans.jsonl"
false_alarms_per_week = 0.001
reviews_per_day = 0.01
units = {{ bearing_temp = "°C" }}

[monitors.camera]
topic = "plant/line/camera"
detector = "geotrans"
history = "camera"
options = {{ network = "small", steps = 150 }}
"""


def show(seconds: float | None) -> None:
    plant = Plant()
    with tempfile.TemporaryDirectory(prefix="offnominal-demo-") as folder:
        path = Path(folder, "offnominal.toml")
        click.echo("Fitting four models on the normal history of a simulated plant.")
        _write_history(plant, Path(folder))
        port = free_port(0)
        path.write_text(_CONFIG.format(broker=port, web=free_port(8750), metrics=free_port(9750)))
        if subprocess.run(train_command("fit", path)).returncode:
            raise UserError("the demo's models could not be fitted.")
        config = load_config(path)
        with embedded_broker(port), connect(config.broker) as client, Database(config.data_dir) as database:
            serve(lambda: config, _Stage(config, plant, client, database, seconds).turn)


class _Stage:
    """Plays the plant from the moment that the agent is ready, and tells of each alarm."""

    def __init__(
        self, config: Config, plant: Plant, client: Client, database: Database, seconds: float | None
    ) -> None:
        self._config, self._plant, self._client, self._database = config, plant, client, database
        self._seconds = seconds
        self._began: tuple[float, int] | None = None
        self._deadline = time.monotonic() + 120
        self._sent = dict.fromkeys(_HISTORY, 0)
        self._fan_rows = 0
        self._told: set[int] = set()
        self._attention = 0.0

    def turn(self, status: AgentStatus) -> bool:
        if self._began is None and status.problems():
            if time.monotonic() > self._deadline:
                raise UserError(f"the agent did not start: {'; '.join(status.problems())}")
            return True
        if self._began is None:
            self._began = time.monotonic(), now()
            click.echo(f"\nReview page: {self._config.web.url}")
            click.echo(f"Metrics:     http://{self._config.metrics.listen}/metrics")
            click.echo(f"Config:      {self._config.path}")
            click.echo("The first fault comes in about 15 seconds. Ctrl-C stops the demo.")
            click.echo("The fans play two months in a minute: watch one climb the overview as it wears.\n")
        elapsed = time.monotonic() - self._began[0]
        self._play(elapsed, self._began[1])
        for episode in episodes.find(self._database, limit=20):
            if episode["verdict"] == "anomaly" and episode["id"] not in self._told:
                self._told.add(episode["id"])
                click.echo(f"{elapsed:4.0f} s  anomaly on {episode['monitor']}: {episode['summary']}")
        for each in status.monitors:
            if each.name == f"fans.{_WORN_FAN}" and (each.attention or 0) > self._attention + 10:
                self._attention = each.attention or 0
                rank = f"{each.name} climbs to {each.attention:.0f}"
                click.echo(f"{elapsed:4.0f} s  {rank}: {each.attention_reason}")
        return self._seconds is None or elapsed < self._seconds

    def _play(self, elapsed: float, began: int) -> None:
        for device in self._plant.devices:
            while (due := self._sent[device.name] * device.period) <= elapsed:
                self._client.publish(
                    device.topic, device.payload(began + round(due * SECOND), device.faulty(due)), 1
                )
                self._sent[device.name] += 1
        start = began - _FAN_DAYS * DAY
        while (due := start + self._fan_rows * FAN_PERIOD) <= min(start + elapsed * DAY, now()):
            for fan in _FANS:
                worn_days = ((due - start) / DAY - _SOUND_DAYS) * (fan == _WORN_FAN)
                self._client.publish(f"plant/fans/{fan}", self._plant.fan(int(due), worn_days), 1)
            self._fan_rows += 1


def _write_history(plant: Plant, folder: Path) -> None:
    start = now() // SECOND * SECOND - DAY
    fans_began = start - _FAN_DAYS * DAY - _FAN_HISTORY
    rows = map(plant.fan, range(fans_began, fans_began + _FAN_HISTORY, FAN_PERIOD))
    (folder / "fans.jsonl").write_bytes(b"\n".join(rows))
    for device in plant.devices:
        times = (start + round(step * device.period * SECOND) for step in range(_HISTORY[device.name]))
        payloads = [device.payload(when, False) for when in times]
        if device.name != "camera":
            (folder / f"{device.name}.jsonl").write_bytes(b"\n".join(payloads))
            continue
        (folder / device.name).mkdir()
        for number, payload in enumerate(payloads):
            (folder / device.name / f"{number:03}.jpg").write_bytes(payload)
