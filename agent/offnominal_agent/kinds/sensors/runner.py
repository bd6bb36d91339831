"""Live monitors of series, vectors and waveforms."""

import logging
import time
from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct, field

from offnominal_agent.clock import now
from offnominal_agent.core.message import Message
from offnominal_agent.core.model import FOREVER, missing_channels, too_slow
from offnominal_agent.core.samples import SECOND, Flag, Samples, gathered
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.topics import Topics
from offnominal_agent.formats.decoder import REASONS, Decoder
from offnominal_agent.kinds.runner import DEFAULT_STALE_AFTER, MonitorRunner, WorkerContext
from offnominal_agent.kinds.sensors.pipeline import PipelineState, SensorPipeline, marker
from offnominal_agent.kinds.stats import MonitorStats, SavedStats
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.runtime.ipc import Publication
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.store import checkpoints, history
from offnominal_agent.store.database import Database

_FIRST_SLICE = 16
_LEAST_STALE_AFTER = 10 * SECOND
_NO_SIGN_OF_LIFE = int(Flag.RETAINED | Flag.HISTORICAL | Flag.TICK)
log = logging.getLogger(__name__)


class _Checkpoint(Struct, kw_only=True):
    books: SavedStats = field(default_factory=SavedStats)
    memory: PipelineState = field(default_factory=PipelineState)
    spread: int = 0
    """How much older the first of a message's samples is than its last, for sources that send in batches."""
    channels: dict[str, None] = {}
    """Those heard so far."""
    decoder: bytes = b""


class _Asset:
    def __init__(self, context: WorkerContext, name: str, saved: _Checkpoint) -> None:
        self.saved = saved
        self.stats = MonitorStats(context.config, context.news, name, saved.books)
        self.pipeline = SensorPipeline(context.config.monitor(name), saved.memory)
        self._unsaved: list[Samples] = []
        self._online = True
        self._since_step: dict[str, None] = {}
        """The channels that have come since the last step."""

    def take(self, samples: Samples) -> None:
        heard = dict.fromkeys(samples.channels)
        self.saved.channels |= heard
        self._since_step |= heard
        for batch in samples.batches():
            accepted = self.feed(batch)
            live = accepted.without(_NO_SIGN_OF_LIFE)
            if len(live):
                received, newest = int(live.received[-1]), int(live.times[-1])
                self.saved.books.last_sample, self.saved.books.skew = received, newest - received
                self.saved.spread = newest - int(live.times[live.received.searchsorted(received) % len(live)])

    def feed(self, samples: Samples) -> Samples:
        outcome, stats = self.pipeline.feed(samples), self.stats
        set_aside = stats.books.tally.set_aside
        set_aside["duplicate"] += int(np.count_nonzero(outcome.repeated))
        set_aside["late"] += outcome.late
        set_aside["future"] += outcome.future
        stats.unsaved = True
        if len(outcome.accepted):
            self._unsaved.append(outcome.accepted)
        if len(outcome.times):
            self._since_step = {}
            stats.count(outcome.scores, outcome.verdicts, outcome.reasons, int(samples.received[-1]))
            stats.publish_verdicts(outcome.times, outcome.scores, outcome.verdicts, outcome.reasons)
            stats.note(outcome.episodes)
            stats.failure = outcome.failure
        if outcome.failure:
            log.error("%s: the detector failed: %s", stats.name, outcome.failure)
        return outcome.accepted

    def due_tick(self, online: bool) -> Samples | None:
        """What closes the grid steps that have passed since channels sent on change last spoke."""
        self._online = online
        saved, steps, judge = self.saved, self.saved.memory.steps, self.pipeline.judge
        if not (online and judge and steps and steps.aligner.on_grid and saved.books.last_sample):
            return None
        moment, period = now(), judge.model.layout.period
        source_time = moment + (saved.books.skew or 0) - 2 * max(saved.spread, 0) - SECOND // 2
        next_step = -(-steps.aligner.clock // period) * period
        is_due = source_time > next_step and moment - saved.books.last_sample <= self._stale_after()
        return marker(source_time, moment, Flag.TICK) if is_due else None

    def save(self, database: Database, shelved: bool) -> None:
        for chunk in gathered(self._unsaved, history.CHUNK_VALUES):
            history.append(database, self.stats.name, chunk)
        self._unsaved = []
        self.stats.save(database, shelved)
        checkpoints.save(database, self.stats.name, self.saved)

    def status(self) -> MonitorStatus:
        judge, tail = self.pipeline.judge, self.saved.memory.tail
        limits = judge.limits(tail.modes[-1] if tail else judge.model.mode_models[0].mode) if judge else None
        status = self.stats.status(
            judge.model if judge else None, limits, self.pipeline.open_episodes, self._stale_after()
        )
        if judge and status.state in ("warming_up", "bad_input", "degraded"):
            source, memory = ", ".join(self.pipeline.monitor.topics), self.saved.memory
            lacking = missing_channels(status.name, judge.model, self.saved.channels, source)
            if status.state == "bad_input" and self._since_step and self._has_stalled():
                lacking = missing_channels(status.name, judge.model, self._since_step, source)
            slow = too_slow(status.name, judge.model, memory.sequencer.stride)
            status.detail = lacking or slow or status.detail
            if lacking and not memory.tail:
                status.state = "bad_input"
        return status

    def _has_stalled(self) -> bool:
        last_step = self.saved.books.last_step
        return last_step is not None and now() - last_step > self._stale_after()

    def _stale_after(self) -> int:
        monitor, judge, steps = self.pipeline.monitor, self.pipeline.judge, self.saved.memory.steps
        if steps and steps.aligner.alive and self._online:
            return FOREVER
        if monitor.stale_after:
            return monitor.stale_after.micros
        if judge is None or judge.model.layout.silence == FOREVER:
            return DEFAULT_STALE_AFTER
        return max(
            judge.model.layout.silence, 2 * min(self.saved.spread, DEFAULT_STALE_AFTER), _LEAST_STALE_AFTER
        )


class SensorRunner(MonitorRunner[_Asset]):
    def __init__(self, context: WorkerContext, name: str) -> None:
        super().__init__(context, name, REASONS)
        self._models = ModelCache(context.config.data_dir, self._monitor, LoadedModel, self._guard)
        self._decoder = Decoder(self._monitor, self._whole.saved.decoder)
        self._slice = _FIRST_SLICE
        if Topics(self._monitor).per_asset:
            self._recall_assets()

    def _take(self, messages: Sequence[Message]) -> None:
        """`detector_timeout` holds for each slice, so that a long queue is not taken for a hang."""
        start = 0
        while part := messages[start : start + self._slice]:
            began = time.monotonic()
            self._score(part)
            self._guard.heartbeat.renew()
            start += len(part)
            fitting = len(part) * self._monitor.detector_timeout / 20 / max(time.monotonic() - began, 1e-6)
            self._slice = max(1, int(min(fitting, max(self._slice, 8 * len(part)))))

    def _score(self, messages: Sequence[Message]) -> None:
        decoded = self._decoder.decode(messages)
        self._tally.received += len(messages)
        self.stats.refuse(decoded.refused, decoded.examples)
        for topic, payload in decoded.publish:
            self._context.news.outbox.append(Publication(topic, payload, qos=0, always=True))
        for asset, samples in decoded.samples.items():
            self._asset(asset).take(samples)

    def interrupt(self, received: int) -> None:
        self._decoder.forget()
        for asset_runner in self._assets.values():
            books = asset_runner.saved.books
            if books.skew is not None and books.last_sample:
                asset_runner.feed(marker(books.last_sample + books.skew, received, Flag.BREAK))

    def tick(self, online: bool) -> None:
        for asset_runner in self._assets.values():
            if tick := asset_runner.due_tick(online):
                with self._guard.heartbeat.running(self._name):
                    asset_runner.feed(tick)

    def save(self, shelved: Collection[str]) -> None:
        self._whole.saved.decoder = self._decoder.state()
        super().save(shelved)

    def _restore(self, name: str) -> _Asset:
        return _Asset(
            self._context, name, checkpoints.load(self._context.database, name, _Checkpoint) or _Checkpoint()
        )

    def _serve(self, asset_runner: _Asset) -> None:
        judge, asset_runner.stats.model_problem = self._models.current(asset_runner.stats.name)
        asset_runner.pipeline.suspension = self._suspension
        if judge is not asset_runner.pipeline.judge:
            asset_runner.stats.note(asset_runner.pipeline.use(judge))
