"""The threads that notify: one for each receiver, so that none waits for another, and one that keeps time."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from functools import partial

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.core.samples import SECOND
from offnominal_agent.queries.status import ReceiverStatus
from offnominal_agent.runtime.incidents import Incidents
from offnominal_agent.runtime.shard import Shard
from offnominal_agent.runtime.supervision.supervisor import Supervisor
from offnominal_agent.sinks.notify import episodes
from offnominal_agent.sinks.notify.outages import OutageWatch
from offnominal_agent.store import files, notifications
from offnominal_agent.store.database import Database

TURN_SECONDS = 1.0
_SLOW_SECONDS = 10
_PARTING_SECONDS = 10
"""A message that is on its way gets so long to be confirmed, or the next start would send it again."""
log = logging.getLogger(__name__)


class Notifying:
    """Each shard makes the events of its own monitors. Whichever holds a receiver's lock sends for all."""

    def __init__(self, config: Config, shard: Shard, supervisor: Supervisor, incidents: Incidents) -> None:
        from offnominal_agent.sinks.notify.courier import Courier

        self._config, self._shard, self._supervisor, self._incidents = config, shard, supervisor, incidents
        self._outages, self._looked_at = OutageWatch(config, shard.has), time.monotonic()
        self._couriers = {name: Courier(config, name, partial(self._lose, name)) for name in config.notify}
        self._waiting = dict.fromkeys(config.notify, 0)
        self._faults: dict[str | None, str] = {}
        """Why a receiver's thread cannot work. None is the thread that keeps time."""
        self._stopping = threading.Event()
        jobs = [
            partial(self._repeat, None, self._keep_time),
            *(partial(self._serve, name) for name in config.notify),
        ]
        self._threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()

    def status(self) -> dict[str, ReceiverStatus]:
        found = {}
        for name, courier in self._couriers.items():
            problem = self._faults.get(name) or self._faults.get(None) or courier.problem
            since = courier.sending_since
            if not problem and since and now() - since > _SLOW_SECONDS * SECOND:
                problem = "it is not answering"
            found[name] = ReceiverStatus(waiting=self._waiting[name], sent=courier.sent, problem=problem)
        return found

    def close(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + _PARTING_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _serve(self, name: str) -> None:
        lock: int | None = None

        def turn() -> bool:
            nonlocal lock
            if lock is None:
                lock = files.take(self._config.data_dir / f"notify-{files.file_name(name, 200)}.lock")
            return lock is not None and self._couriers[name].turn()

        self._repeat(name, turn)
        if lock is not None:
            os.close(lock)

    def _repeat(self, name: str | None, turn: Callable[[], bool]) -> None:
        """`turn` returns whether it may have more to do at once."""
        has_more = False
        while not self._stopping.wait(0 if has_more else TURN_SECONDS):
            try:
                has_more = self._supervisor.stores.database_ready and turn()
                self._faults.pop(name, None)
            except Exception as error:  # People must go on being told, whatever went wrong once.
                # The text of any other error could quote a URL.
                cause = error if isinstance(error, sqlite3.Error | OSError) else type(error).__name__
                has_more, self._faults[name] = False, f"notifying has failed: {cause}"
                log.error("notifying has failed, and will be tried again: %s", cause)

    def _keep_time(self) -> bool:
        before, self._looked_at = self._looked_at, time.monotonic()
        with Database(self._config.data_dir) as database:
            episodes.follow_up(database, self._config.notify, self._shard.has)
            self._outages.advance(database, self._supervisor.status(), self._looked_at - before)
            for name in self._waiting:
                if lost := notifications.shed(database, name):
                    self._lose(name, f"too many events wait for {name}, so {lost:,} old ones were given up")
                self._waiting[name] = notifications.count(database, name)
        return False

    def _lose(self, name: str, text: str) -> None:
        self._incidents.post("notify", text, about=name)
