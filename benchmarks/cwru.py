"""Bearing vibration from Case Western Reserve University, sent burst by burst over MQTT."""

import json
import tempfile

import numpy as np
from scipy.io import loadmat
from scipy.signal import decimate

from benchmarks.report import data_folder, table
from tests.support.services import Mosquitto, Site, eventually

RATE = 12_000
TOPIC = "rig/vibration"


def drive_end(path):
    [signal] = [value for key, value in loadmat(path).items() if key.endswith("_DE_time")]
    # The normal record is at 48 kHz and the rest at 12. A detector must not tell them apart by that.
    return decimate(signal.ravel(), 4, ftype="fir") if "Normal" in path.name else signal.ravel()


def bursts(signal, length):
    whole = signal[: len(signal) // length * length].reshape(-1, length)
    return [json.dumps({"sampleRate": RATE, "value": burst.round(6).tolist()}).encode() for burst in whole]


def verdicts(site, broker, data, length, detector):
    """Fits on the first 70% of the normal record. Returns the verdicts of the rest, and of the faulty."""
    records = {path.name: bursts(drive_end(path), length) for path in sorted((data / "cwru").glob("*.mat"))}
    normal = records.pop("97_Normal_0.mat")
    split = len(normal) * 7 // 10
    (site.folder / "normal.jsonl").write_bytes(b"\n".join(normal[:split]))
    site.configure(
        f'[monitors.rig]\ntopic = "{TOPIC}"\nkind = "waveform"\n'
        f'detector = "{detector}"\nhistory = "normal.jsonl"'
    )
    site.run("offnominal-train", "fit")
    site.start()
    sent, heard = normal[split:] + [burst for record in records.values() for burst in record], []
    with broker.client() as client:
        client.on_message = lambda client, userdata, message: heard.append(
            json.loads(message.payload)["verdict"]
        )
        client.subscribe("offnominal/rig/verdict", 1)
        broker.publish(TOPIC, sent)
        eventually(lambda: len(heard) == len(sent))
    return np.split(np.array(heard), [len(normal) - split])


def main():
    rows = []
    for detector, length in (("dshdd", 512), ("dshdd", 1024), ("svdd", 1024), ("ocsvm", 1024)):
        with (
            tempfile.TemporaryDirectory() as folder,
            Mosquitto(folder) as broker,
            Site(folder, broker.url) as site,
        ):
            normal, faulty = verdicts(site, broker, data_folder(), length, detector)
        shares = ((faulty, "anomaly"), (normal, "anomaly"), (normal, "review"))
        rows.append(
            [detector, length, *(f"{(got == verdict).sum()} of {len(got)}" for got, verdict in shares)]
        )
    header = [
        "Detector",
        "Samples a burst",
        "Faulty: anomaly",
        "Later normal: anomaly",
        "Later normal: review",
    ]
    table("CWRU bearings over MQTT", header, rows)


if __name__ == "__main__":
    main()
