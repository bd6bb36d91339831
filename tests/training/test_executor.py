import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from offnominal_agent.config.load import load_config
from offnominal_agent.errors import UserError
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.packing import pack
from offnominal_training.cli import main
from offnominal_training.executor import Job, JobFailure, run_each
from offnominal_training.progress import Bar
from offnominal_training.retrain.job import retrain_all
from tests.support import plant
from tests.support.recording import Recording, alarms, running
from tests.support.services import BIN, eventually, free_port

ROOT = Path(__file__).parents[2]


def work(name, progress):
    if name == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if name == "refused":
        raise UserError("no history")
    return os.getpid()


def hang_the_first_time(marker, progress):
    if not marker.exists():
        marker.write_text(str(os.getpid()))
        time.sleep(120)
    return os.getpid()


def outcomes(names, job=lambda name: partial(work, name), scheduler=None):
    return dict(run_each(names, lambda name, _: Job(job(name), int), scheduler, Bar()))


def test_one_or_two_monitors_need_no_other_process():
    assert outcomes(["refused", "a"]) == {"refused": JobFailure("no history"), "a": os.getpid()}


def test_a_process_that_dies_fails_only_its_own_monitor(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    found = outcomes(["killed", "a", "refused", "b"])
    assert isinstance(found["killed"], JobFailure) and found["refused"] == JobFailure("no history")
    assert all(isinstance(found[name], int) and found[name] != os.getpid() for name in "ab")


def test_a_scheduler_without_dask_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UserError, match=r"dask\[distributed\]"):
        outcomes(["a"], scheduler="tcp://127.0.0.1:1")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler in this process, and two workers in processes of their own."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        scheduler_port=free_port(),
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as local:
        command = [BIN / "dask", "worker", local.scheduler_address, "--no-nanny", "--nthreads", "1"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        workers = [subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.DEVNULL) for _ in "ab"]
        try:
            yield local.scheduler_address, [worker.pid for worker in workers]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_survives_a_killed_worker_and_gives_the_local_results(cluster, tmp_path):
    address, workers = cluster
    marker = tmp_path / "first-try"
    with ThreadPoolExecutor() as threads:
        pending = threads.submit(outcomes, ["a"], lambda _: partial(hang_the_first_time, marker), address)
        victim = int(eventually(lambda: marker.exists() and marker.read_text()))
        workers.remove(victim)
        os.kill(victim, signal.SIGKILL)
        assert pending.result() == {"a": workers[0]}

    def whole_loop(folder, scheduler):
        folder.mkdir()
        history, path = plant.write_csv(folder / "h.csv", plant.readings(400), -400), folder / "c.toml"
        path.write_text(
            '[monitors.pump]\ntopic = "a"\ndetector = "rapp"\nhistory = "h.csv"\noptions.steps = 30'
        )
        where = ["-c", str(path), *(["--scheduler", scheduler] if scheduler else [])]
        assert CliRunner().invoke(main, ["fit", *where]).exit_code == 0
        config = load_config(path)
        with Recording(config.data_dir, config.monitor("pump")) as pump:
            pump.label(alarms(pump.record(running(600, 0, (200, 400, "amps", 2)))), "normal")
        [(_, fact, gate)] = retrain_all(config, (), scheduler)
        assert fact.outcome == "promoted"
        backtest = ["backtest", "pump", str(history), "-o", str(folder / "r.html"), "--json", *where]
        figures = msgspec.json.decode(CliRunner().invoke(main, backtest).stdout)
        bundles = Bundles(config.data_dir, "pump")
        models = [pack(bundles.load(version).mode_models) for version in bundles.versions()]
        return models, gate.checks, [figures[key] for key in ("steps", "alarms", "unscored")]

    assert whole_loop(tmp_path / "there", address) == whole_loop(tmp_path / "here", None)
