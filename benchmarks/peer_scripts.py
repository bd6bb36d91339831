"""The two scripts that a user would write today in place of offnominal. They store nothing.

python -m benchmarks.peer_scripts river|pyod BROKER_PORT TOPIC METRICS_PORT
"""

import json
import sys
from collections import deque

import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client import Counter, Gauge, start_http_server

CHANNELS = [f"sensor_{number}" for number in range(8)]
WINDOW = 32


def normal_rows(count, seed=0):
    """Simulated: eight channels that follow one wandering load."""
    rng = np.random.default_rng(seed)
    load = np.convolve(rng.normal(size=count + 39), 0.8 ** np.arange(40), "valid")
    return (
        10 * np.arange(1, 9) + np.outer(load, np.linspace(0, 0.4, 8)) + rng.normal(0, 0.3, (count, 8))
    ).round(3)


def river():
    from river import anomaly, preprocessing

    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    for row in normal_rows(1000).tolist():
        model.learn_one(dict(zip(CHANNELS, row, strict=True)))
    return model.score_one


def pyod():
    from pyod.models.auto_encoder import AutoEncoder

    rows = normal_rows(1000)
    windows = np.lib.stride_tricks.sliding_window_view(rows, (WINDOW, 8)).reshape(-1, WINDOW * 8)
    model = AutoEncoder(epoch_num=2, verbose=0).fit(windows)
    window = deque(rows[-WINDOW:].tolist(), WINDOW)

    def score(readings):
        window.append(list(readings.values()))
        return model.decision_function(np.array(window).reshape(1, -1))[0]

    return score


def main(library, port, topic, metrics_port):
    score = {"river": river, "pyod": pyod}[library]()
    gauge, scored = Gauge("score", "The latest score."), Counter("scored", "Messages scored.")

    def on_message(client, userdata, message):
        readings = json.loads(message.payload)
        del readings["time"]
        gauge.set(score(readings))
        scored.inc()

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.on_subscribe = lambda *_: start_http_server(int(metrics_port), "127.0.0.1")
    client.connect("127.0.0.1", int(port))
    client.subscribe(topic, 1)
    client.loop_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
