"""The frame rate of the whole agent: python -m offnominal_agent.demo.camera_rate --device cuda."""

import json
import queue
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import Any

import click
import tomlkit
from paho.mqtt.client import Client

from offnominal_agent.config import Config
from offnominal_agent.config.load import load_config
from offnominal_agent.demo.broker import embedded_broker, free_port
from offnominal_agent.demo.plant import as_jpeg
from offnominal_agent.errors import UserError
from offnominal_agent.queries.status import AgentStatus
from offnominal_agent.runtime.daemon import serve
from offnominal_agent.sinks.mqtt.outbox import topic_of
from offnominal_agent.sources.mqtt.client import connect
from offnominal_agent.trainer import train_command
from offnominal_detectors.vision.simulated import brackets

_SIDE, _FITTED, _SENT, _LONE = 320, 40, 16, 15
_MOST_IN_FLIGHT = 96
"""Enough to fill the worker's batches."""
_PATIENCE_SECONDS = 300
_MONITOR, _TOPIC = "camera", "line/camera"


@click.command()
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", show_default=True)
@click.option("--options", default="{}", metavar="JSON", help="The detector's options.")
@click.option("--detector", default="patches", show_default=True)
@click.option("--seconds", type=click.FloatRange(min=0.1), default=10.0, show_default=True)
def main(device: str, options: str, detector: str, seconds: float) -> None:
    """Send simulated parts through a broker and the agent, and print how fast their verdicts come."""
    try:
        monitor = {"detector": detector, "device": device, "options": tomlkit.item(json.loads(options))}
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--options") from None
    frames = list(map(as_jpeg, brackets(_FITTED + _SENT, _SIDE, _SIDE)))
    try:
        with tempfile.TemporaryDirectory(prefix="offnominal-rate-") as folder:
            rate, wait = _measured(
                *_fitted_site(Path(folder), monitor, frames[:_FITTED]), frames[_FITTED:], seconds
            )
    except UserError as error:
        raise click.ClickException(str(error)) from None
    click.echo(
        f"{detector} on {device}: {rate:.1f} frames a second, and {1000 * wait:.1f} ms for a lone frame"
    )


def _fitted_site(folder: Path, monitor: dict[str, Any], frames: list[bytes]) -> tuple[Config, int]:
    """Its config, and the port that it expects a broker on."""
    (folder / "good").mkdir()
    for number, frame in enumerate(frames):
        (folder / "good" / f"{number:03}.jpg").write_bytes(frame)
    path, port = folder / "offnominal.toml", free_port(0)
    settings = {
        "broker": {"url": f"mqtt://127.0.0.1:{port}", "protocol": "3.1.1"},
        "web": {"listen": "127.0.0.1:0"},
        "metrics": {"listen": "127.0.0.1:0"},
        "monitors": {_MONITOR: {"topic": _TOPIC, "history": "good", "verdict_deadline": "1h", **monitor}},
    }
    path.write_text(tomlkit.dumps(settings), encoding="utf-8")
    config = load_config(path)
    if subprocess.run(train_command("fit", path), stdout=sys.stderr).returncode:
        raise UserError("the camera's model could not be fitted.")
    return config, port


def _measured(config: Config, port: int, frames: list[bytes], seconds: float) -> tuple[float, float]:
    """Frames a second, and the median seconds to a lone frame's verdict."""
    with embedded_broker(port), connect(config.broker) as client, ThreadPoolExecutor(1) as pool:
        line, deadline = _Line(config, client, frames), time.monotonic() + _PATIENCE_SECONDS
        measuring: Future[tuple[float, float]] | None = None

        def turn(status: AgentStatus) -> bool:
            nonlocal measuring
            if measuring is None and not status.problems():
                measuring = pool.submit(line.measure, seconds)
            elif measuring is None and time.monotonic() > deadline:
                raise UserError(f"the agent did not start: {'; '.join(status.problems())}")
            return not (measuring and measuring.done())

        serve(lambda: config, turn)
        if not (measuring and measuring.done()):
            line.verdicts.put(None)
            raise click.Abort
        return measuring.result()


class _Line:
    def __init__(self, config: Config, client: Client, frames: list[bytes]) -> None:
        self.verdicts: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        """None ends the measuring."""
        self._client, self._frames = client, cycle(frames)
        if isinstance(wire := client.socket(), socket.socket):
            wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_message = lambda client, _, message: self.verdicts.put(json.loads(message.payload))
        client.subscribe(topic_of(config, _MONITOR, "verdict"))

    def measure(self, seconds: float) -> tuple[float, float]:
        # The first frames pay for what a detector sets up on first use.
        self._flat_out(seconds / 5)
        return self._flat_out(seconds), statistics.median(self._lone() for _ in range(_LONE))

    def _flat_out(self, seconds: float) -> float:
        began, sent, answered = time.monotonic(), 0, 0
        while True:
            # The backlog grows with the pace, so that a slow detector too ends soon after the time is up.
            while sent - answered < min(4 + answered, _MOST_IN_FLIGHT) and time.monotonic() - began < seconds:
                self._send()
                sent += 1
            if answered == sent:
                return sent / (time.monotonic() - began)
            self._await_verdict()
            answered += 1

    def _lone(self) -> float:
        began = time.monotonic()
        self._send()
        self._await_verdict()
        return time.monotonic() - began

    def _send(self) -> None:
        self._client.publish(_TOPIC, next(self._frames), qos=1)

    def _await_verdict(self) -> None:
        try:
            verdict = self.verdicts.get(timeout=_PATIENCE_SECONDS)
        except queue.Empty:
            verdict = None
        if verdict is None or verdict["verdict"] == "unknown":
            raise UserError(f"a frame was not scored: {verdict['reason'] if verdict else 'no verdict came'}")


if __name__ == "__main__":
    main()
