"""The agent's slow chores: retention, looking for damage, and the drift check."""

import logging
import os
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from offnominal_agent.config import Config
from offnominal_agent.runtime.incidents import Incidents
from offnominal_agent.store import files, retention, salvage, space
from offnominal_agent.store.database import Database
from offnominal_agent.store.sqlite import is_damage
from offnominal_agent.trainer import train_command

DRIFT_SECONDS = 3600.0
_EXAMINE_SECONDS = 86_400
_GLANCES = 10
log = logging.getLogger(__name__)


class Maintenance:
    """Of the shards that share a data folder, one does the chores for all."""

    def __init__(
        self, config: Callable[[], Config], incidents: Incidents, on_damage: Callable[[], None]
    ) -> None:
        self._config, self._incidents, self._on_damage = config, incidents, on_damage
        self._lock: int | None = None
        self._drift: subprocess.Popen[bytes] | None = None
        self._believed: int | None = None
        self._believed_at = self._drift_at = time.monotonic()
        self._examine_at = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(2)
        self._end_drift()
        if self._lock is not None:
            os.close(self._lock)

    def _run(self) -> None:
        pause = 1.0
        while self._rest(pause):
            config, spent = self._config(), time.thread_time()
            try:
                if self._lock is None:
                    self._lock = files.take(config.data_dir / "upkeep.lock")
                if self._lock is not None:
                    self._check_drift(config)
                    self._maintain_database(config)
                self._incidents.withdraw("upkeep")
            except Exception as error:  # The chores must come round again, whatever went wrong.
                if isinstance(error, sqlite3.Error) and is_damage(error):
                    self._on_damage()
                else:
                    self._incidents.post("upkeep", f"old history could not be removed: {error}")
            # Listing a large history is work, and takes at most a hundredth of a core.
            pause = max(min(config.retention.age / 10, 10), min(100 * (time.thread_time() - spent), 600), 0.1)

    def _rest(self, seconds: float) -> bool:
        """A disk that is short of room cuts it short. False once the agent is stopping."""
        for _ in range(_GLANCES):
            if self._stopping.wait(seconds / _GLANCES):
                return False
            with suppress(OSError):
                if space.shortfall(self._config().data_dir):
                    break
        return True

    def _maintain_database(self, config: Config) -> None:
        space.tend_ballast(config.data_dir / "offnominal.db")
        made, believed = retention.RoomMade(), self._believed_time(config)
        with Database(config.data_dir) as database:
            steps = chain(
                retention.make_room(database, made), retention.trim(database, config.retention, believed)
            )
            try:
                if any(self._stopping.wait(0.02) for _ in steps):
                    return
            finally:
                self._report(made, config.data_dir)
        if time.monotonic() >= self._examine_at:
            self._examine_at = time.monotonic() + _EXAMINE_SECONDS
            if salvage.damage(database.path):
                self._on_damage()

    def _report(self, made: retention.RoomMade, data_dir: Path) -> None:
        if not made.removed.total():
            return
        amounts = ", ".join(f"{size / 1e6:,.1f} MB of {name}" for name, size in made.removed.items())
        text = f"the disk that holds {data_dir} is short of room, so the oldest records went: {amounts}"
        if made.is_at_floor:
            advice = (
                "No more may go, and intake pauses if the disk fills. Free some of it, or use a larger one"
            )
            self._incidents.post("disk", f"{text}. {advice}")
        else:
            log.warning("%s", text)

    def _believed_time(self, config: Config) -> int:
        """Asked for seldom, because each answer is a write to the disk."""
        running_for = time.monotonic() - self._believed_at
        if self._believed is None or running_for > min(config.retention.age / 10, 600):
            self._believed_at += running_for
            self._believed = retention.believable_time(config.data_dir, round(running_for * 1e6))
        return self._believed

    def _check_drift(self, config: Config) -> None:
        if self._drift and self._drift.poll() is not None:
            if self._drift.returncode:
                log.warning("the drift check ended with exit status %s", self._drift.returncode)
            self._drift = None
        if time.monotonic() - self._drift_at < DRIFT_SECONDS:
            return
        self._drift_at = time.monotonic()
        self._end_drift()
        try:
            self._drift = subprocess.Popen(
                ["nice", "-n", "19", *train_command("drift", config.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        except OSError as error:
            log.warning("the drift check did not start: %s", error)

    def _end_drift(self) -> None:
        if self._drift:
            self._drift.kill()
            self._drift.wait()
