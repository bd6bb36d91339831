"""A plug-in that scores as RaPP does, and misbehaves as the file named by UNRULY says."""

import os
import re
import signal
import time
from pathlib import Path

from offnominal_detectors import registry
from offnominal_detectors.contract import Detector, Scorer

POISON = 1000


def vice():
    return Path(os.environ["UNRULY"]).read_text()


class Unruly(Detector):
    inputs = ("windows",)

    def fit(self, X, options, progress=None):
        raise NotImplementedError

    def load(self, state, device="auto"):
        if vice() == "crash on loading":
            os.kill(os.getpid(), signal.SIGKILL)
        return UnrulyScorer(registry.find("rapp").load(state, device))


class UnrulyScorer(Scorer):
    def __init__(self, sound):
        self._sound = sound

    def score(self, X):
        if vice() == "slow":
            time.sleep(0.0002 * len(X))
        if X.max() > POISON and vice() == "throw":
            raise RuntimeError("out of sorts")
        if X.max() > POISON and vice() == "hang":
            # This holds the GIL, so no thread of the process can step in.
            re.fullmatch("(a+)+b", "a" * 100)
        if X.max() > POISON and vice() == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        return self._sound.score(X)


DETECTOR = Unruly()
