"""One sensor monitor as a worker runs it, with a real database, and a clock that the test moves."""

import json
from types import SimpleNamespace
from unittest import mock

import msgspec
import numpy as np

from offnominal_agent import kinds
from offnominal_agent.config import Config
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import SECOND, join
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.kinds.runner import WorkerContext
from offnominal_agent.runtime.watchdog import Heartbeat
from offnominal_agent.store import episodes, history
from offnominal_agent.store.database import Database
from tests.support.plant import CHANNELS, START, monitor, readings

TOPIC = "plant/pump"
NORMAL = readings(3000, seed=41)
FAULTY = NORMAL + np.array([0, 0, 5, 0])
LIVE_ALARM, PAST_ALARM = ("machine", "anomaly", "amps", True), ("machine", "anomaly", "amps", False)
LATE_ALARM = ("machine", "anomaly", "amps", "late")


class LiveMonitor:
    """Times are in seconds from the simulated pump's start. Messages wait in a journal until a `turn`."""

    def __init__(self, folder, model, **settings):
        self.monitor, self.model, self.time = monitor(publish_verdicts=True, **settings), model, 0.0
        self.config = Config(data_dir=folder, monitors={"pump": self.monitor})
        self.database, self.published, self._journal = Database(folder), [], []
        self._clock = mock.patch("offnominal_agent.clock.time", SimpleNamespace(time_ns=self._nanoseconds))

    def __enter__(self):
        self._clock.start()
        self.crash()
        return self

    def __exit__(self, *raised):
        self._clock.stop()
        self.database.close()

    def _nanoseconds(self):
        return self.now * 1000

    @property
    def now(self):
        return START * SECOND + round(self.time * SECOND)

    def crash(self):
        """A new worker starts from the last save."""
        loaded = LoadedModel(self.monitor, self.model)
        self._context = WorkerContext(self.config, self.database, Heartbeat(), lambda _: (loaded, None))
        self.runner = kinds.of(self.monitor).runner(self._context, "pump")
        self.runner.refresh()

    def restart(self, away=2.0, *, session_kept=True):
        """The whole agent stops, and is connected again so much later."""
        self.turn()
        self.time += away
        self.crash()
        self.runner.interrupt(self.now, session_kept=session_kept)

    def send(self, payload, topic=TOPIC, **marks):
        self.time += 0.0001
        body = payload if isinstance(payload, bytes) else msgspec.json.encode(payload)
        self._journal.append(Message(topic, body, self.now, **marks))

    def turn(self):
        """Scores the journal, lets time pass, and saves."""
        if self._journal:
            self.runner.take(self._journal)
        self._journal = []
        self.runner.tick(True)
        with self.database.writing():
            self.runner.save({})
        self.published += self._context.outbox.publications
        self._context.outbox.publications = []

    def wait(self, seconds):
        for _ in range(seconds):
            self.time += 1
            self.turn()

    @property
    def status(self):
        self.turn()
        return self.runner.statuses()[0]

    @property
    def episodes(self):
        self.turn()
        return episodes.find(self.database)[::-1]

    @property
    def verdicts(self):
        self.turn()
        return [json.loads(each.payload) for each in self.published if each.topic.endswith("/verdict")]

    def history(self):
        self.turn()
        return join(list(history.read(self.database, "pump")))

    def recorded(self, channel):
        values = self.history().columns((channel,))[:, 0]
        return values[np.isfinite(values)].tolist()


def row(values, second=None, channels=CHANNELS):
    """With no `second`, it has no time."""
    stamp = {} if second is None else {"timestamp_ms": round((START + second) * 1000)}
    return stamp | dict(zip(channels, np.asarray(values).tolist(), strict=True))


def stream(live, values, send=None, pace=1.0):
    """A row each second, as the box's clock goes."""
    for count, each in enumerate(values):
        live.time = (round(live.time / pace) + 1) * pace
        (send or (lambda each: live.send(row(each, live.time))))(each)
        if count % 7 == 0 and len(values) < 1000:
            live.turn()


def told(found):
    return [
        (
            each["kind"],
            each["verdict"],
            each["drivers"][0]["channel"],
            "late" if each["late"] else each["open"],
        )
        for each in found
        if each["verdict"] != "review"
    ]
