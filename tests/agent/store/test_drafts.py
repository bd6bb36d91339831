"""Whatever is being written when a process ends leaves nothing hidden behind."""

import signal
import subprocess
import sys

import pytest

from offnominal_agent.store.bundles import Bundles
from tests.support import plant
from tests.support.models import fit_model

SAVE_AGAIN = """
import os, pathlib, sys
from offnominal_agent.store.bundles import Bundles
bundles = Bundles(pathlib.Path(sys.argv[1]), "pump")
model = bundles.load(bundles.versions()[0])
os.fsync = lambda _: os.kill(os.getpid(), int(sys.argv[2]))
bundles.save(model)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_model_that_was_being_saved_leaves_nothing_once_the_next_is(tmp_path, number):
    bundles = Bundles(tmp_path, "pump")
    model = bundles.save(fit_model(plant.monitor(kind="vectors"), [plant.samples(plant.readings(1000))]))
    assert subprocess.run([sys.executable, "-c", SAVE_AGAIN, tmp_path, f"{number:d}"]).returncode == -number
    assert any(tmp_path.rglob(".*")) == (number == signal.SIGKILL)
    bundles.save(model)
    assert not any(tmp_path.rglob(".*"))
    assert len(bundles.versions()) == 2
