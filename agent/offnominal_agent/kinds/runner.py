"""A monitor in the running agent: what a worker asks of it, and what every kind does alike.

A `MonitorRunner` takes one monitor's messages, and has an `AssetRunner` for itself and for each asset.
All that an asset must remember is in its checkpoint, which is saved with the worker's place in the journal.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.core.limits import Reason
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.summaries import Coverage, HourMean
from offnominal_agent.core.topics import Topics
from offnominal_agent.kinds import forgetting
from offnominal_agent.kinds.kind import Kind, Outcome, Pipeline
from offnominal_agent.kinds.stats import MonitorStats, SavedStats
from offnominal_agent.queries import attention
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.sinks.mqtt.outbox import Outbox
from offnominal_agent.store import checkpoints, episodes, forget_requests, shelving, summaries
from offnominal_agent.store.database import Database

DEFAULT_STALE_AFTER = 300 * SECOND


class Watchdog(Protocol):
    def running(self, task: str) -> AbstractContextManager[None]:
        """Inside it, a hang or a crash is held against this monitor."""

    def renew(self) -> None: ...


@dataclass(frozen=True)
class WorkerContext:
    """What the runners of one worker share."""

    config: Config
    database: Database
    watchdog: Watchdog
    model_for: Callable[[str], tuple[LoadedModel | None, str | None]]
    """What a monitor scores with, if anything, and why its current model is not that, if it is not."""
    outbox: Outbox = field(default_factory=Outbox)
    track_records: attention.TrackRecords = field(default_factory=attention.TrackRecords)


class Checkpoint(msgspec.Struct, kw_only=True):
    stats: SavedStats = msgspec.field(default_factory=SavedStats, name="books")
    per_asset: bool = False
    """Of a monitor: whether it then had assets."""


class AssetRunner(ABC):
    pipeline: Pipeline[Any]
    is_served = False

    def __init__(self, kind: Kind, context: WorkerContext, name: str, checkpoint: Checkpoint) -> None:
        self.name, self.checkpoint = name, checkpoint
        self.stats = MonitorStats(kind, context.config, context.outbox, name, checkpoint.stats)
        self.coverage = Coverage()
        self._hours: list[HourMean] = []
        self._labels: dict[int, str | None] = {}

    def save(self, database: Database, shelved: bool) -> None:
        self._save_recordings(database)
        summaries.save(database, self.name, self._hours, self.coverage.days)
        self._hours, self.coverage.days = [], {}
        self.stats.save(database, shelved)
        checkpoints.save(database, self.name, self.checkpoint)

    def record(self, outcome: Outcome, received: int, **about: str | None) -> None:
        """Takes at least one live step."""
        self.stats.record(outcome, received, **about)
        self.coverage.add(outcome.times, outcome.reasons, self._stale_after())

    def answer(self, labels: dict[int, str | None]) -> None:
        if labels != self._labels or any(labels.get(each.id) for each in self.pipeline.open_episodes):
            self.stats.note(self.pipeline.answer(labels))
            self.stats.unsaved |= labels != self._labels
        self._labels = labels

    def status(self) -> MonitorStatus:
        loaded = self.pipeline.loaded
        model, limits = (loaded.model, loaded.limits.get(self._mode(loaded))) if loaded else (None, None)
        return self.stats.status(model, limits, self.pipeline.open_episodes, self._stale_after())

    def _mode(self, loaded: LoadedModel) -> float:
        return loaded.model.mode_models[0].mode

    @abstractmethod
    def _save_recordings(self, database: Database) -> None: ...

    @abstractmethod
    def _stale_after(self) -> int: ...


R = TypeVar("R", bound=AssetRunner)


class MonitorRunner(ABC, Generic[R]):
    def __init__(
        self,
        kind: Kind,
        context: WorkerContext,
        name: str,
        reasons: Sequence[str],
        restore: Callable[[str], R],
    ) -> None:
        """`restore` gives the runner of a name as it was last saved, or a new one."""
        self._context, self._name, self._monitor, self._restore = context, name, kind.monitor, restore
        self._suspension: str | None = None
        self._judges_parts = kind.judges_parts
        self._whole = self._restore(name)
        self._assets = {"": self._whole}
        # Messages are counted on the whole, before it is known which asset they are about.
        self.stats = self._whole.stats
        self.tally = self.stats.saved.tally
        self.tally.refused = dict.fromkeys(reasons, 0) | self.tally.refused
        per_asset, saved = Topics(self._monitor).per_asset, self._whole.checkpoint
        known = dict.fromkeys([*saved.stats.assets, *_assets_of(checkpoints.names(context.database, name))])
        # An asset that has gone silent must still be shown after a restart.
        for asset in known if per_asset else ():
            self._assets[asset] = self._restore(f"{name}.{asset}")
        self._leaving = set() if per_asset else set(known)
        """The assets to forget at the next save."""
        has_been_live = saved.stats.last_sample is not None or bool(self._whole.pipeline.open_episodes)
        self._is_outgrown = per_asset and not saved.per_asset and has_been_live
        """It was one machine until its config changed, and nothing more will come for that one."""
        self.stats.unsaved |= saved.per_asset != per_asset and has_been_live
        saved.per_asset = per_asset

    @abstractmethod
    def take(self, messages: Sequence[Message]) -> None:
        """Scores messages in order."""

    def refuse_unread(self, messages: Sequence[Message], cause: str) -> None:
        """In place of `take`, for messages that it is not safe to read."""
        self.tally.received += len(messages)
        self.stats.refuse({"unreadable": len(messages)}, {"unreadable": cause})

    def interrupt(self, received: int, *, session_kept: bool) -> None:
        """The agent or the broker was away until now. A session that was kept holds QoS 1 messages alone."""

    def release(self, asset: str) -> None:
        """Frees the asset's place among `max_assets`."""

    def tick(self, online: bool) -> None:
        """The journal is empty, and time has passed."""

    @property
    def batch_limit(self) -> int | None:
        """In a slow worker: the most messages to take at once."""
        return None

    @property
    def waiting_since(self) -> float | None:
        """In a slow worker: when it last scored, by the monotonic clock, if `take` has left work over."""
        return None

    def catch_up(self, behind: bool) -> None:
        """Does some of that work. While `behind`, more is in the journal."""

    def refresh(self, suspension: str | None = None) -> None:
        """Takes up any new model, any new label that acts at once, and any request to forget an asset.

        During a `suspension` the detector is not called.
        """
        self._suspension = suspension
        self._leaving.update(_assets_of(forget_requests.waiting(self._context.database, self._name)))
        for leaving in self._leaving:
            self.release(leaving)
            self.stats.unsaved = True
        for asset in self._assets.values():
            self._serve(asset)
            if awaited := asset.pipeline.awaited:
                with self._context.watchdog.running(self._name):
                    asset.answer(episodes.labels_of(self._context.database, awaited))

    @property
    def unsaved(self) -> bool:
        return any(asset.stats.unsaved for asset in self._assets.values())

    def save(self, shelved: Mapping[str, int]) -> None:
        """Writes all that it has made since the last call, inside the worker's transaction."""
        self.stats.saved.assets = [asset for asset in self._assets if asset and asset not in self._leaving]
        for asset in self._assets.values():
            if asset.stats.unsaved:
                asset.save(self._context.database, shelving.until(shelved, asset.name) is not None)
        while self._leaving:
            self._forget(self._leaving.pop())
        if self._is_outgrown:
            self._start_afresh()

    def _forget(self, asset: str) -> None:
        context, name = self._context, f"{self._name}.{asset}"
        self._assets.pop(asset, None)
        context.outbox.publications += forgetting.forget(context.config, context.database, name)
        forget_requests.remove(context.database, name)

    def _start_afresh(self) -> None:
        """Only its counts and its assets carry over."""
        context, assets = self._context, self.stats.saved.assets
        context.outbox.publications += forgetting.start_afresh(context.config, context.database, self._name)
        self._whole = self._assets[""] = self._restore(self._name)
        self._whole.checkpoint.per_asset, self._is_outgrown = True, False
        self.stats = self._whole.stats
        self.stats.saved.tally, self.stats.saved.assets = self.tally, assets
        self._whole.save(context.database, shelved=False)
        self._serve(self._whole)

    def statuses(self) -> list[MonitorStatus]:
        whole, *assets = (asset.status() for asset in self._assets.values())
        if assets:
            whole.state, whole.detail = "assets", f"{len(assets)} assets"
        context, moment = self._context, now()
        for status in assets or [whole]:
            time = status.source_time(moment)
            record = context.track_records.of(context.database, status, time, judges_parts=self._judges_parts)
            status.attention, status.attention_reason = attention.judged(status, record)
        return [whole, *assets]

    def _serve(self, asset: R) -> None:
        loaded, asset.stats.model_problem = self._context.model_for(asset.name)
        asset.pipeline.suspension = self._suspension
        if loaded is not asset.pipeline.loaded or not asset.is_served:
            asset.is_served = True
            if closed := asset.pipeline.use(loaded):
                # That they had to end shows nothing of the machine, until it has been scored again.
                asset.stats.saved.reason = int(Reason.WARMING_UP)
                asset.stats.note(closed)

    def _asset(self, asset: str) -> R:
        if asset not in self._assets:
            self._assets[asset] = self._restore(f"{self._name}.{asset}")
            self._serve(self._assets[asset])
        return self._assets[asset]


def _assets_of(names: Iterable[str]) -> list[str]:
    return [name.partition(".")[2] for name in names if "." in name]


def next_batch_size(size: int, done: int, seconds: float, budget: float, growth: int) -> int:
    """How many inputs fit in `budget` seconds, after `done` of them took `seconds`. It grows by degrees."""
    return max(1, int(min(done * budget / max(seconds, 1e-6), max(size, growth * done))))
