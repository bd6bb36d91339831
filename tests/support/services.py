"""A real Mosquitto and a real agent, each a process on loopback. Tests and benchmarks both use them."""

import contextlib
import csv
import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from offnominal_agent.config import Broker
from offnominal_agent.sources.mqtt.client import connect
from tests.support.needs import program

BIN = Path(sys.executable).parent
SAFE_BROKER = "max_queued_messages 1000000\nmax_inflight_messages 1000\nset_tcp_nodelay true\n"


def _own_ports(block=200):
    """Ports below those that the kernel gives to outgoing connections, which could take one meanwhile.

    Each process keeps to blocks of its own, which it holds by an abstract socket.
    """
    for first in range(20_000, 32_000, block):
        with socket.socket(socket.AF_UNIX) as claim, contextlib.suppress(OSError):
            claim.bind(f"\0offnominal-test-ports-{first}")
            _CLAIMS.append(claim.dup())
            yield from range(first, first + block, 2)


_CLAIMS, _PORTS = [], _own_ports()


def free_port():
    """The port after it is free too, for a second shard."""
    return next(port for port in _PORTS if not (listening(port) or listening(port + 1)))


def eventually(check, seconds=60):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A broker whose files are in `folder`."""

    def __init__(self, folder):
        self.folder, self.port, self.process = Path(folder), free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *raised):
        self.stop()

    def launch(self):
        raise NotImplementedError

    def start(self):
        self.process = self.launch()
        eventually(lambda: listening(self.port), 120)
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def client(self):
        return connect(Broker(url=self.url))

    def publish(self, topic, payloads, *, retain=False):
        """At QoS 1. What is not bytes goes as JSON, and a (topic, payload) pair to its own topic."""
        with self.client() as client:
            for count, each in enumerate(payloads):
                to, payload = each if isinstance(each, tuple) else (topic, each)
                sent = client.publish(
                    to, payload if isinstance(payload, bytes) else json.dumps(payload), 1, retain
                )
                if count % 500 == 499:
                    sent.wait_for_publish(60)
            sent.wait_for_publish(60)

    def flood(self, messages):
        """Sends (topic, bytes) pairs at QoS 1 several times faster than paho, and waits for each PUBACK."""
        messages = iter(messages)
        with socket.create_connection(("127.0.0.1", self.port), 60) as line, line.makefile("rb") as answers:
            line.sendall(packet(0x10, b"\0\4MQTT\4\2\0\0\0\0"))
            assert answers.read(4) == b"\x20\2\0\0"
            while some := list(islice(messages, 500)):
                line.sendall(b"".join(publish_packet(*each, mid) for mid, each in enumerate(some, 1)))
                assert len(answers.read(4 * len(some))) == 4 * len(some)
            line.sendall(packet(0xE0, b""))


class Mosquitto(Server):
    def __init__(self, folder, *, persistence=False, settings=SAFE_BROKER):
        super().__init__(folder)
        lines = ["user root"] if os.geteuid() == 0 else []
        lines += [f"listener {self.port} 127.0.0.1", "allow_anonymous true", "log_dest none", settings]
        lines += ["persistence true", f"persistence_location {self.folder}/"] if persistence else []
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def launch(self):
        return subprocess.Popen([program("mosquitto"), "-c", self.folder / "mosquitto.conf"])


def packet(flags, body):
    head, length = bytearray([flags]), len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + body


def publish_packet(topic, payload, mid, *, flags=0x32, properties=b""):
    return packet(
        flags, len(topic.encode()).to_bytes(2) + topic.encode() + mid.to_bytes(2) + properties + payload
    )


class Site:
    """A folder with a config, in which the commands are run as a user runs them."""

    def __init__(self, folder, broker_url="mqtt://127.0.0.1:1"):
        self.folder, self.broker_url, self.agent = Path(folder), broker_url, None
        self.folder.mkdir(parents=True, exist_ok=True)
        self.web_port, self.metrics_port = free_port(), free_port()
        self.web = f"http://127.0.0.1:{self.web_port}"
        self.launcher = []
        """A command that the agent is started through, such as prlimit."""
        self.config = self.folder / "offnominal.toml"
        self.http = httpx.Client(trust_env=False, timeout=30)
        self.env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self.stop()
        self.http.close()

    def configure(self, monitors, *, broker="", web=""):
        self.config.write_text(
            f'[broker]\nurl = "{self.broker_url}"\n{broker}\n'
            f'[web]\nlisten = "127.0.0.1:{self.web_port}"\n{web}\n'
            f'[metrics]\nlisten = "127.0.0.1:{self.metrics_port}"\n\n{monitors}\n'
        )
        return self

    def run(self, program, *arguments, check=True):
        command = [BIN / program, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == 0 or not check, done.stderr
        return done

    def table(self, program, *arguments):
        """The CSV that a command prints, as a list of dicts."""
        return list(csv.DictReader(io.StringIO(self.run(program, *arguments).stdout)))

    def start(self, *arguments, wait=True):
        with (self.folder / "agent.log").open("a") as log:
            command = [*self.launcher, BIN / "offnominal", "run", *arguments]
            self.agent = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stderr=log, start_new_session=True
            )
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        eventually(self._ready)
        return self

    def stop(self):
        if self.agent and self.agent.poll() is None:
            self.agent.terminate()
        return self.agent and self.agent.wait(30)

    def kill(self):
        """kill -9 to the agent and all of its children."""
        os.killpg(self.agent.pid, signal.SIGKILL)
        self.agent.wait()

    def processes(self):
        """The agent's processes, by the name of their part."""
        found = {"supervisor": psutil.Process(self.agent.pid)}
        for child in found["supervisor"].children():
            with contextlib.suppress(psutil.Error):
                if "offnominal_agent.runtime.child" in (words := child.cmdline()):
                    found[words[-1]] = child
        return found

    def problems(self):
        """What /healthz finds wrong, as one text."""
        answer = self.http.get(f"{self.web}/healthz")
        return "" if answer.status_code == 200 else answer.text

    @property
    def log(self):
        return (self.folder / "agent.log").read_text()

    def series(self, name, **labels):
        """The samples of offnominal_NAME that have these labels."""
        text = self.http.get(f"http://127.0.0.1:{self.metrics_port}/metrics").text
        wanted = "\n".join(line for line in text.splitlines() if line.startswith(f"offnominal_{name}"))
        samples = (sample for family in text_string_to_metric_families(wanted) for sample in family.samples)
        return [s for s in samples if s.name == f"offnominal_{name}" and labels.items() <= s.labels.items()]

    def metric(self, name, **labels):
        return sum(sample.value for sample in self.series(name, **labels))

    def state(self, monitor):
        return next(
            (sample.labels["state"] for sample in self.series("monitor_state", monitor=monitor)), None
        )

    def episodes(self):
        return self.http.get(f"{self.web}/api/episodes").json()

    def _ready(self):
        assert self.agent.poll() is None, self.log
        if not listening(self.metrics_port):
            return False
        return self.metric("broker_connected") and all(part.value for part in self.series("part_up"))


@contextlib.contextmanager
def overheard(broker, topic="offnominal/#"):
    """A list that grows by each (topic, payload) that is published, from the moment that this is entered."""
    heard, subscribed = [], []
    with broker.client() as client:
        client.on_message = lambda client, _, message: heard.append((message.topic, message.payload))
        client.on_subscribe = lambda *answer: subscribed.append(answer)
        client.subscribe(topic)
        eventually(lambda: subscribed)
        yield heard
