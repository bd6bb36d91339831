"""Gets the journal and the database ready for the processes that use them, and salvages either if damaged."""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path

from offnominal_agent.config import Config, configured_name
from offnominal_agent.errors import UserError
from offnominal_agent.kinds import forgetting
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.runtime.incidents import Incidents
from offnominal_agent.runtime.shard import Shard
from offnominal_agent.store import (
    checkpoints,
    last_known,
    notifications,
    outbox,
    salvage,
    shelving,
    topic_history,
)
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from offnominal_agent.store.sqlite import SqliteFile, is_damage

_RETRY_SECONDS = 2


class Stores:
    """The work is done in a thread, because salvaging a large database takes minutes."""

    def __init__(self, config: Config, shard: Shard, workers: Collection[str], incidents: Incidents) -> None:
        self.journal_ready = self.database_ready = False
        self.positions: dict[str, int] = {}
        """The last batch that each worker has saved."""
        self.former_topics: list[topic_history.Era] = []
        self.last_saved = [MonitorStatus(name=name, state="", reported=False) for name in config.monitors]
        """The monitors and assets, for the time until their worker reports."""
        self.problem: str | None = None
        self._config, self._shard, self._workers, self._incidents = config, shard, workers, incidents
        self._folder = shard.folder(config.data_dir)
        self._suspect, self._due_at = False, 0.0
        self._thread: threading.Thread | None = None

    def suspect_damage(self) -> None:
        self._suspect = True

    def poll(self) -> None:
        wanted = self._suspect or not (self.journal_ready and self.database_ready)
        if wanted and time.monotonic() >= self._due_at and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._prepare, daemon=True)
            self._thread.start()
            self._thread.join(0.1)

    def close(self) -> None:
        if self._thread:
            self._thread.join(5)

    def _prepare(self) -> None:
        suspect, self._suspect, began = self._suspect, False, time.monotonic()
        try:
            if suspect:
                self._mend(self._folder / "journal.db", Journal)
                self._mend(self._config.data_dir / "offnominal.db", Database)
            self._open()
            self.problem = None
        except (sqlite3.Error, OSError, UserError) as error:
            self._suspect = suspect or (isinstance(error, sqlite3.Error) and is_damage(error))
            self.problem = f"{self._config.data_dir} cannot be used: {error}"
            if self._suspect and not suspect:
                return
        self._due_at = time.monotonic() + max(_RETRY_SECONDS, time.monotonic() - began)

    def _mend(self, path: Path, kind: Callable[[Path], SqliteFile]) -> None:
        if not (damage := salvage.damage(path)):
            return
        self.database_ready = False
        self.journal_ready &= kind is not Journal
        self.problem = f"{path} is damaged, and is being salvaged"
        aside = salvage.salvage(path, kind)
        text = (
            f"{path} was damaged ({damage}). What could be read is in use, and the old file is {aside.name}"
        )
        self._incidents.post("damage", text, about=path.name)

    def _open(self) -> None:
        with Journal(self._folder) as journal, Database(self._config.data_dir) as database:
            newest = journal.newest()
            for worker in {*self._workers, *newest}:
                saved = checkpoints.position(database, f"{self._folder.name}/{worker}")
                self.positions[worker] = max(saved, self.positions.get(worker, 0))
            with database.writing():
                self._retire(database)
            last_batch = max([0, *newest.values(), *self.positions.values()])
            self.former_topics = topic_history.begin(self._folder, self._config.monitors, last_batch)
            self.last_saved = self._last_saved(database)
        self.journal_ready = self.database_ready = True

    def _retire(self, database: Database) -> None:
        """Ends what monitors and receivers that have gone, and other ways of sharding, have left behind."""
        count, destination = self._shard.count, outbox.of_agent(self._folder)
        shards = (Shard(index, count).folder(self._config.data_dir) for index in range(count))
        outbox.adopt(database, destination, set(map(outbox.of_agent, shards)))
        # One that never had a message has a retained state, but no checkpoint.
        configured = [name for era in topic_history.read(self._folder)[-1:] for name in era.monitors]
        for name in sorted(filter(self._gone, {*configured, *last_known.open_episodes(database)})):
            outbox.add(database, forgetting.forget(self._config, database, name), destination)
        checkpoints.retire(database, self._gone)
        if not self._config.broker.publish:
            outbox.discard(database, destination)
        for name, lost in notifications.retire(database, self._config.notify).items():
            text = f"[notify.{name}] has left the config, so its waiting events are given up: {lost:,}"
            self._incidents.post("notify", text, about=name)

    def _last_saved(self, database: Database) -> list[MonitorStatus]:
        shelved = shelving.shelved(database)
        known = last_known.open_episodes(database)
        known |= {name: {} for name in self._config.monitors if name not in known}
        return [
            MonitorStatus(
                name=name,
                state="",
                reported=False,
                open=episodes,
                shelved_until=shelving.until(shelved, name),
            )
            for name, episodes in known.items()
            if configured_name(name) in self._config.monitors
        ]

    def _gone(self, name: str) -> bool:
        return self._shard.has(name) and configured_name(name) not in self._config.monitors


def refuse_to_strand(data_dir: Path, shard: Shard) -> None:
    """Acknowledged messages in the journal of another way of sharding would never be scored."""
    for other in Shard.found_in(data_dir):
        folder = other.folder(data_dir)
        if other.count == shard.count or not (folder / "journal.db").exists():
            continue
        with Journal(folder) as journal, Database(data_dir) as database:
            waiting = any(
                batch > checkpoints.position(database, f"{folder.name}/{worker}")
                for worker, batch in journal.newest().items()
            )
        if waiting:
            raise UserError(
                f"{folder} holds messages that have not been scored. Start `{other.command}` and stop it"
                " once it has caught up, or remove that folder to give them up."
            )
