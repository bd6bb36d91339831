"""A running agent on a real file system that is far smaller than its budgets."""

import shutil
import signal
import subprocess
from pathlib import Path

import msgspec
import numpy as np
import pytest

from offnominal_agent.clock import now
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.samples import HOUR, Samples
from offnominal_agent.store import episodes, history, labels
from offnominal_agent.store.database import Database
from tests.agent.runtime.rig import install, send, table, wait_for_steps
from tests.support import labelling, plant
from tests.support.services import eventually

HOURS = 24


@pytest.fixture
def disk(site, pump_model):
    """Starts the agent on 48 MiB, half of it history with a labelled first hour. Returns the data folder."""
    (site.folder / "data").mkdir()
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", site.folder / "data"]).returncode:
        pytest.skip("this system does not let a user mount a small disk")
    install(site.folder / "seed", pump_model, "pump")
    noise, start = np.random.default_rng(0), now() - 2 * HOURS * HOUR
    with Database(site.folder / "seed") as database:
        with database.writing():
            for hour in range(HOURS):
                times = start + hour * HOUR + np.arange(1400)
                history.append(
                    database, "old", Samples.of([*map(str, range(100))], times, noise.random(140_000))
                )
            episodes.save(database, "old", Episode(verdict="anomaly", started=start, ended=start, open=False))
        labelling.label(database, [1], labels.Label("fault"), "someone")
    mount = 'mount -t tmpfs -o size=48m none data && cp -r seed/* data && exec "$@"'
    site.launcher = ["unshare", "-rm", "sh", "-c", mount, "sh"]
    site.configure(table("pump") + table("wide")).start()
    return Path(f"/proc/{site.agent.pid}/cwd/data")


def hours_kept(site, disk):
    site.agent.send_signal(signal.SIGSTOP)
    (site.folder / "copy").mkdir()
    for path in disk.glob("offnominal.db*"):
        shutil.copy(path, site.folder / "copy")
    site.agent.send_signal(signal.SIGCONT)
    with Database(site.folder / "copy") as database:
        return [number for (number,) in database.execute("SELECT id FROM history WHERE monitor = 'old'")]


def test_old_history_makes_room_even_on_a_disk_that_is_already_full(site, broker, disk):
    eventually((disk / ".ballast").exists)
    site.agent.send_signal(signal.SIGSTOP)
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(48 * 2**20))
    site.agent.send_signal(signal.SIGCONT)
    send(broker, "pump", 0, 2000)
    wait_for_steps(site, "pump", 2000)
    eventually(lambda: "MB of history" in site.log)
    assert (disk / "filler").exists()
    kept = hours_kept(site, disk)
    assert {1, HOURS} <= set(kept)
    assert len(kept) < HOURS / 2


def test_a_stream_larger_than_the_free_room_is_all_taken_in(site, broker, disk):
    noise = np.random.default_rng(1)

    def megabyte(number):
        times = (plant.START + 1000 * number + np.arange(1000)).tolist()
        columns = {f"tag{tag}": noise.random(1000).tolist() for tag in range(130)}
        return "plant/wide", msgspec.json.encode({"ts": times} | columns)

    for sent in range(4, 25, 4):
        broker.flood(map(megabyte, range(sent - 4, sent)))
        wait_for_steps(site, "wide", 1000 * sent)
    eventually(lambda: "MB of history" in site.log)
    assert 1 in hours_kept(site, disk)
