"""Takes one receiver's events from the outbox to it, and removes them once it has taken the message."""

import logging
from collections.abc import Callable
from functools import partial

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.core.samples import SECOND
from offnominal_agent.errors import Missing, UserError
from offnominal_agent.sinks.notify import wording
from offnominal_agent.sinks.notify.batching import Batcher
from offnominal_agent.sinks.notify.service import Service, Undelivered
from offnominal_agent.store import episodes, notifications, shelving
from offnominal_agent.store.database import Database
from offnominal_agent.store.notifications import NO_EPISODE, QueuedEvent

_LONGEST_RETRY_SECONDS = 30
log = logging.getLogger(__name__)


class Courier:
    def __init__(self, config: Config, name: str, on_loss: Callable[[str], None]) -> None:
        self.problem: str | None = None
        self.sent = 0
        self.sending_since: int | None = None
        self._config, self._name, self._on_loss = config, name, on_loss
        self._batcher = Batcher()
        self._unconfirmed: dict[int, QueuedEvent] = {}
        """Delivered. While the database cannot be written they must not go again."""
        self._failures = self._failed_at = 0

    def turn(self) -> bool:
        """Sends at most one message, and returns whether it has. No transaction is open meanwhile."""
        self._confirm()
        pause = min(2 ** min(self._failures, 10), _LONGEST_RETRY_SECONDS) * SECOND
        if self._failures and abs(now() - self._failed_at) < pause:
            return False
        try:
            has_sent = self._send_next()
        except UserError as error:
            self._failures, self._failed_at, self.problem = self._failures + 1, now(), str(error)
            log.warning("a message to %s will be tried again: %s", self._name, error)
            return False
        self._failures, self.problem = 0, None
        self._confirm()
        return has_sent

    def _send_next(self) -> bool:
        with Database(self._config.data_dir) as database:
            if not (chosen := self._batcher.choose(self._sendable(database), now())):
                return False
            # The URL is read each time, so that a secret can be changed with no reload.
            service = Service(self._name, self._config.notify[self._name])
            try:
                notice = wording.compose(
                    self._config, chosen.values(), partial(episodes.get, database), service.room
                )
            except Missing:
                known = episodes.labels_of(database, {event.episode for event in chosen.values()})
                self._give_up(
                    database,
                    [row for row, each in chosen.items() if each.episode not in {NO_EPISODE, *known}],
                )
                return False
        self.sending_since = now()
        try:
            service.send(notice)
        except Undelivered as error:
            if not error.in_part:
                raise
            self._on_loss(f"a message to {self._name} reached only some of its recipients: {error}")
        finally:
            self.sending_since = None
        self.sent, self._unconfirmed = self.sent + 1, chosen
        self._batcher.note(chosen, now())
        return True

    def _sendable(self, database: Database) -> dict[int, QueuedEvent]:
        waiting = notifications.waiting(database, self._name)
        if damaged := [row for row, event in waiting.items() if event is None]:
            self._give_up(database, damaged)
        if answered := {row: each for row, each in waiting.items() if each and self._is_moot(database, each)}:
            notifications.confirm(database, self._name, answered)
            waiting = {row: each for row, each in waiting.items() if row not in answered}
        shelves = shelving.shelved(database)
        return {
            row: each for row, each in waiting.items() if each and not shelving.until(shelves, each.monitor)
        }

    def _is_moot(self, database: Database, event: QueuedEvent) -> bool:
        """A repeat that was answered while it waited. An escalation is first news, and still goes."""
        is_repeat = event.kind == "reminder" and not self._config.notify[self._name].escalate_after
        return is_repeat and notifications.is_answered(database, event.episode)

    def _give_up(self, database: Database, rows: list[int]) -> None:
        with database.writing():
            notifications.remove(database, rows)
        self._on_loss(f"damage to the database has cost {len(rows):,} of the events for {self._name}")

    def _confirm(self) -> None:
        if self._unconfirmed:
            with Database(self._config.data_dir) as database:
                notifications.confirm(database, self._name, self._unconfirmed)
            self._unconfirmed = {}
