"""Makes a simulated site with a released offnominal, and records what that release then makes of it.

The ZIP files beside this script are never made again. For a new release, copy this folder into a checkout
of it, install that checkout, and run: python -m tests.release.make_site tests/release/COMMIT.zip
"""

import base64
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.formats import Payload
from tests.release.reopening import PASSWORD, PLUG_IN, observe, reopened
from tests.support import cameras, plant
from tests.support.services import BIN, Mosquitto, Site, eventually

MONITORS = """
[retention]
age = "36500d"

[monitors.pump]
topic = "plant/pump"
detector = "rapp"
history = "history/pump.csv"
ranges = { pressure = [0, 16] }

[monitors.fleet]
topic = "spBv1.0/plant/+/gateway/{asset}"
detector = "zscore"
options = { steps = 8 }
history = "history/pump.csv"

[monitors.press]
topic = "plant/press"
detector = ["dshdd", "ocsvm"]
history = "history/press.csv"
mode = "recipe"

[monitors.motor]
topic = "plant/motor"
kind = "waveform"
detector = "svdd"
history = "history/motor.jsonl"

[monitors.line]
topic = "plant/line"
detector = "geotrans"
history = "history/frames"
device = "cpu"
options = { network = "small", steps = 30, size = 16 }

[monitors.yard]
topic = "plant/yard"
detector = "geotrans"
history = "history/frames"
feed = "video"
options = { network = "small", steps = 30, size = 16 }
"""
RECIPES = ("A", "B")
DOUBLE = 10


def readings(start, count, **offsets):
    values = plant.readings(count, seed=start + 5000)
    return values + [offsets.get(channel, 0) for channel in plant.CHANNELS]


def pump(start, count, **offsets):
    rows = plant.payloads(readings(start, count, **offsets), start)
    return [("plant/pump", json.dumps(row).encode()) for row in rows]


def press(start, count, recipe="A", **offsets):
    rows = plant.payloads(readings(start, count, **offsets), start)
    return [("plant/press", json.dumps(row | {"recipe": recipe}).encode()) for row in rows]


def device(name, start, count, *, birth=False, **offsets):
    """Only a birth names the metrics, so later messages need the aliases that a checkpoint holds."""
    messages = []
    for second, row in enumerate(readings(start, count, **offsets).tolist(), plant.START + start):
        metrics = [{"alias": at, "double_value": value} for at, value in enumerate(row)]
        is_birth = birth and not messages
        for metric, channel in zip(metrics, plant.CHANNELS if is_birth else (), strict=False):
            metric.update(name=channel, datatype=DOUBLE)
        topic = f"spBv1.0/plant/{'DBIRTH' if is_birth else 'DDATA'}/gateway/{name}"
        messages.append((topic, Payload(timestamp=second * 1000, metrics=metrics).SerializeToString()))
    return messages


def motor(start, count, knock=0):
    messages = []
    for number in range(start, start + count):
        burst = np.random.default_rng(number + 100).normal(0, 0.1, 256)
        burst[::37] += knock
        body = {"time": plant.START + 60 * number, "sampleRate": 6400, "value": burst.round(3).tolist()}
        messages.append(("plant/motor", json.dumps(body).encode()))
    return messages


def image(number, look="good"):
    pixels = cameras.scene(number, size=(24, 32))
    return cameras.encoded({"good": pixels, "turned": pixels[:, ::-1], "dark": pixels // 20}[look])


def frame(camera, number, look="good"):
    picture = base64.b64encode(image(number, look)).decode()
    body = {"time": plant.START + number, "part": f"part-{number}", "image": picture}
    return [(f"plant/{camera}", json.dumps(body).encode())]


def write_files(folder):
    for name in ("history/frames", "tests/frames", "plug-in/zscore-1.dist-info"):
        (folder / name).mkdir(parents=True)
    shutil.copy("examples/plugin/offnominal_zscore.py", folder / PLUG_IN)
    (folder / PLUG_IN / "zscore-1.dist-info/METADATA").write_text("Name: zscore\nVersion: 1\n")
    entry = "[offnominal.detectors]\nzscore = offnominal_zscore:DETECTOR\n"
    (folder / PLUG_IN / "zscore-1.dist-info/entry_points.txt").write_text(entry)

    def write_press(path, values, start):
        rows = [[*row, RECIPES[at // 50 % 2]] for at, row in enumerate(values.tolist())]
        plant.write_csv(path, np.array(rows, object), start, (*plant.CHANNELS, "recipe"))

    plant.write_csv(folder / "history/pump.csv", readings(-2000, 1200), -2000)
    write_press(folder / "history/press.csv", readings(-2000, 300), -2000)
    (folder / "history/motor.jsonl").write_bytes(b"\n".join(body for _, body in motor(-100, 80)))
    for number in range(40):
        (folder / f"history/frames/{number}.png").write_bytes(image(number))

    mixed = np.vstack([readings(9000, 70), readings(9070, 30, amps=2)])
    plant.write_csv(folder / "tests/pump.csv", mixed, 9000)
    write_press(folder / "tests/press.csv", mixed, 9000)
    bursts = motor(900, 8) + motor(908, 4, knock=2)
    (folder / "tests/motor.jsonl").write_bytes(b"\n".join(body for _, body in bursts))
    for number, look in enumerate(("good", "good", "turned", "dark", "good")):
        (folder / f"tests/frames/{number}.png").write_bytes(image(900 + number, look))


def deliver(site, broker, messages):
    received = site.metric("messages_received_total")
    broker.flood(messages)
    eventually(lambda: site.metric("messages_received_total") == received + len(messages))


def live_through_a_shift(site, broker):
    """Ends with an episode of each sort open, and with runs of flagged steps under way."""
    deliver(site, broker, pump(0, 200) + pump(200, 40, flow=-4) + pump(240, 200) + pump(440, 120, amps=0.7))
    deliver(site, broker, pump(560, 400) + press(0, 20) + press(20, 2, amps=3) + press(22, 20, "B"))
    deliver(site, broker, motor(0, 10) + motor(10, 2, knock=2) + motor(12, 5))
    deliver(site, broker, frame("line", 100) + frame("line", 101, "turned") + frame("line", 102))
    for episode in site.episodes():
        is_new_state = episode["monitor"] == "pump" and episode["drivers"][0]["channel"] == "amps"
        label = ["normal"] if is_new_state else ["fault", "--kind", "wear", "--note", "Größe: 5 µm"]
        site.run("offnominal", "review", "label", episode["id"], *label)
    site.run("offnominal-train", "retrain", "pump", "line")
    site.run("offnominal-train", "baseline", "motor", "--note", "new bearing")
    site.run("offnominal", "review", "shelve", "press", "8h", "--note", "tool change")
    time.sleep(5)

    deliver(site, broker, pump(960, 60, pressure=20) + pump(1020, 30, pressure=20, flow=-6))
    deliver(site, broker, device("a", 0, 60, birth=True) + device("a", 60, 10, amps=4))
    deliver(site, broker, device("b", 0, 60, birth=True) + device("b", 60, 1, amps=40))
    deliver(site, broker, press(42, 3, "C") + press(45, 2, amps=3) + motor(17, 2, knock=2))
    for camera in ("line", "yard"):
        for number, look in enumerate(("good", "turned", "turned", "dark"), 103):
            deliver(site, broker, frame(camera, number, look))


def stop_with_a_backlog(site, broker):
    backlog = pump(1050, 20, pressure=20, flow=-6) + pump(1070, 120)
    backlog += device("a", 70, 100) + device("b", 61, 10, amps=40) + press(47, 40) + motor(19, 5)
    backlog += frame("line", 107) + frame("line", 108, "turned") + frame("line", 109)
    backlog += frame("yard", 107, "turned")
    received = int(site.metric("messages_received_total"))
    for worker in ("sensors", "cameras"):
        site.processes()[worker].send_signal(signal.SIGSTOP)
    broker.flood(backlog)
    time.sleep(3)
    site.kill()
    return received + len(backlog)


def add_user(site):
    command = [BIN / "offnominal", "users", "add", "shift"]
    subprocess.run(command, cwd=site.folder, env=site.env, input=PASSWORD, text=True, check=True)
    return site.run("offnominal", "users", "token", "shift").stdout.strip()


def make(folder):
    with Mosquitto(folder.with_name("broker")) as broker, Site(folder, broker.url) as site:
        write_files(folder)
        site.env["PYTHONPATH"] = str(folder / PLUG_IN)
        site.configure(MONITORS).run("offnominal-train", "fit")
        live_through_a_shift(site.start(), broker)
        token = add_user(site)
        site.run("offnominal", "backup", "backup.zip")
        messages = stop_with_a_backlog(site, broker)
    for passing in ("agent.log", "data/agent/status"):
        (folder / passing).unlink()
    shutil.rmtree(folder / PLUG_IN / "__pycache__", ignore_errors=True)
    (folder / "given.json").write_text(json.dumps({"token": token, "messages": messages}))


def main(target):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "site")
        make(folder)
        shutil.make_archive(target.with_suffix(""), "zip", folder)
        with (
            Mosquitto(Path(scratch, "later")) as broker,
            reopened(target, Path(scratch, "copy"), broker) as site,
        ):
            (folder / "expected.json").write_text(json.dumps(observe(site), indent=1))
        shutil.make_archive(target.with_suffix(""), "zip", folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
