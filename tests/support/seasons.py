"""A simulated machine over weeks, and a monitor of it that can be answered and restarted."""

from functools import cache
from itertools import count

import numpy as np
from scipy.signal import lfilter

from offnominal_agent import kinds
from offnominal_agent.core.samples import SECOND, Samples
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.kinds.sensors.state import PipelineState
from offnominal_agent.store.packing import pack, unpack
from tests.support import plant
from tests.support.models import fit_model

CHANNELS = ("load", "ambient", "flow", "pressure", "amps", "temp", "vibration", "level")
PERIOD = 300
HOUR = 3600 // PERIOD
DAY = 24 * HOUR
"""In rows."""
HISTORY = 14 * DAY


def lagged(values, steps):
    kept = np.exp(-1 / steps)
    return lfilter([1 - kept], [1, -kept], values, zi=[kept * values[0]])[0]


class Machine:
    """Row 0 follows the history. `load` and `ambient` add to those from there on, and the others follow."""

    def __init__(self, days, seed=1, load=0, ambient=0):
        random, rows = np.random.default_rng(seed), np.arange(-HISTORY, round(days * DAY))
        wander = np.random.default_rng(0).normal(size=(len(rows), 2)).T
        wander[:, HISTORY:] = random.normal(size=(2, len(rows) - HISTORY))
        load, ambient = (
            np.append(np.zeros(HISTORY), np.broadcast_to(each, len(rows) - HISTORY))
            for each in (load, ambient)
        )
        load = load + 60 + 15 * np.sin(2 * np.pi * rows / DAY) + np.clip(15 * lagged(wander[0], 8), -8, 8)
        ambient = (
            ambient + 15 + 3 * np.sin(2 * np.pi * rows / DAY - 2) + np.clip(12 * lagged(wander[1], 80), -2, 2)
        )
        temp = 25 + ambient + lagged(0.004 * load**2, 10)
        columns = [
            load,
            ambient,
            0.5 * load,
            2 + 0.0005 * load**2,
            4 + 0.15 * load,
            temp,
            1 + 0 * load,
            50 + 0 * load,
        ]
        noise = np.random.default_rng(99).normal(size=(len(rows), 8))
        noise[HISTORY:] = random.normal(size=(len(rows) - HISTORY, 8))
        values = np.column_stack(columns) + noise * [0.2, 0.05, 0.2, 0.03, 0.1, 0.2, 0.05, 0.5]
        self.history, self.values = values[:HISTORY], values[HISTORY:]

    def add(self, channel, amount, first, last=None):
        self.values[round(first) : last and round(last), CHANNELS.index(channel)] += amount
        return self

    def samples(self, first=0, last=None):
        rows = np.arange(len(self.values))[round(first) : last and round(last)]
        return Samples.of(CHANNELS, time_of(rows), self.values[rows])


def time_of(row):
    return (plant.START + PERIOD * row) * SECOND


def row_of(time):
    return (time // SECOND - plant.START) // PERIOD


@cache
def model(detector="rapp", conditions=()):
    history = Samples.of(CHANNELS, time_of(np.arange(-HISTORY, 0)), Machine(1).history)
    return fit_model(plant.monitor(detector=detector, conditions=conditions), [history])


class Watch:
    """It numbers the episodes, as the store would, and keeps the latest form of each."""

    def __init__(self, fitted=None, **settings):
        self.monitor = plant.monitor(**settings)
        self.model = fitted or model(self.monitor.detector, self.monitor.conditions)
        self.found, self.labels, self.verdicts, self.scores, self._ids = {}, {}, [], [], count(1)
        self._start(None)

    def _start(self, state):
        self.pipeline = kinds.of(self.monitor).pipeline(state)
        self._note(self.pipeline.use(LoadedModel(self.monitor, self.model)))

    def _note(self, episodes):
        for episode in episodes:
            episode.id = episode.id or next(self._ids)
            self.found[episode.id] = episode

    def restart(self):
        self._start(unpack(pack(self.pipeline.state), PipelineState))
        return self

    def feed(self, samples):
        for batch in samples.batches():
            outcome = self.pipeline.feed(batch)
            assert outcome.failure is None
            self.verdicts += outcome.verdicts.tolist()
            self.scores += outcome.scores.tolist()
            self._note(outcome.episodes)
            self._answer()
        return self

    def label(self, episode, label):
        self.labels[episode.id] = label
        self._answer()
        return self

    def _answer(self):
        self._note(self.pipeline.answer({id: self.labels.get(id) for id in self.pipeline.awaited}))

    def of(self, kind, *, alarms=False):
        chosen = (each for each in self.found.values() if each.kind == kind and (each.alarmed or not alarms))
        return sorted(chosen, key=lambda each: each.raised)

    @property
    def alarms(self):
        return self.of("machine", alarms=True)

    @property
    def open(self):
        """But for the reviews of the machine, which the budget allows for."""
        found = [(each.kind, each.verdict, leader(each)) for each in self.pipeline.open_episodes]
        return sorted(each for each in found if each[:2] != ("machine", "review"))


def leader(episode):
    return episode.drivers[0].channel if episode.drivers else None
