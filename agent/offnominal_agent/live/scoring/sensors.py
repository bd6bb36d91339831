"""Live monitors of series, vectors and waveforms."""

import logging
import time
from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.decode import REASONS, Decoder
from offnominal_agent.core.message import Message
from offnominal_agent.core.model import FOREVER, missing_channels, too_slow
from offnominal_agent.core.pipeline import Memory, Pipeline, marker
from offnominal_agent.core.samples import SECOND, Flag, Samples, gathered
from offnominal_agent.core.scoring import Judge
from offnominal_agent.core.topics import Topics
from offnominal_agent.live.link import Publication
from offnominal_agent.live.scoring.feed import DEFAULT_STALE_AFTER, Feed, Station
from offnominal_agent.live.scoring.ledger import Books, Ledger
from offnominal_agent.live.scoring.serving import Serving
from offnominal_agent.store import checkpoints, history
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database
from offnominal_agent.store.status import MonitorStatus

_FIRST_SLICE = 16
_LEAST_STALE_AFTER = 10 * SECOND
_NO_SIGN_OF_LIFE = int(Flag.RETAINED | Flag.HISTORICAL | Flag.TICK)
log = logging.getLogger(__name__)


class _Saved(Struct, kw_only=True):
    books: Books = field(default_factory=Books)
    memory: Memory = field(default_factory=Memory)
    spread: int = 0
    """How much older the first of a message's samples is than its last, for sources that send in batches."""
    channels: dict[str, None] = {}
    """Those heard so far."""
    decoder: bytes = b""


class _Watch:
    def __init__(self, station: Station, name: str, saved: _Saved) -> None:
        self.saved = saved
        self.ledger = Ledger(station.config, station.news, name, saved.books)
        self.pipeline = Pipeline(station.config.monitor(name), saved.memory)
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
        outcome, ledger = self.pipeline.feed(samples), self.ledger
        set_aside = ledger.books.tally.set_aside
        set_aside["duplicate"] += int(np.count_nonzero(outcome.repeated))
        set_aside["late"] += outcome.late
        set_aside["future"] += outcome.future
        ledger.unsaved = True
        if len(outcome.accepted):
            self._unsaved.append(outcome.accepted)
        if len(outcome.times):
            self._since_step = {}
            ledger.count(outcome.scores, outcome.verdicts, outcome.reasons, int(samples.received[-1]))
            ledger.publish_verdicts(outcome.times, outcome.scores, outcome.verdicts, outcome.reasons)
            ledger.note(outcome.episodes)
            ledger.failure = outcome.failure
        if outcome.failure:
            log.error("%s: the detector failed: %s", ledger.name, outcome.failure)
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
            history.append(database, self.ledger.name, chunk)
        self._unsaved = []
        self.ledger.save(database, shelved)
        checkpoints.save(database, self.ledger.name, self.saved)

    def status(self) -> MonitorStatus:
        judge, tail = self.pipeline.judge, self.saved.memory.tail
        limits = judge.limits(tail.modes[-1] if tail else judge.model.baselines[0].mode) if judge else None
        status = self.ledger.status(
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


class SensorFeed(Feed[_Watch]):
    def __init__(self, station: Station, name: str) -> None:
        super().__init__(station, name, REASONS)
        self._serving = Serving(station.config.data_dir, self._monitor, Judge, self._guard)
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
            self._guard.slate.renew()
            start += len(part)
            fitting = len(part) * self._monitor.detector_timeout / 20 / max(time.monotonic() - began, 1e-6)
            self._slice = max(1, int(min(fitting, max(self._slice, 8 * len(part)))))

    def _score(self, messages: Sequence[Message]) -> None:
        decoded = self._decoder.decode(messages)
        self._tally.received += len(messages)
        self.ledger.refuse(decoded.refused, decoded.examples)
        for topic, payload in decoded.publish:
            self._station.news.outbox.append(Publication(topic, payload, qos=0, always=True))
        for asset, samples in decoded.samples.items():
            self._watch(asset).take(samples)

    def interrupt(self, received: int) -> None:
        self._decoder.forget()
        for watch in self._watches.values():
            books = watch.saved.books
            if books.skew is not None and books.last_sample:
                watch.feed(marker(books.last_sample + books.skew, received, Flag.BREAK))

    def tick(self, online: bool) -> None:
        for watch in self._watches.values():
            if tick := watch.due_tick(online):
                with self._guard.slate.noting(self._name):
                    watch.feed(tick)

    def save(self, shelved: Collection[str]) -> None:
        self._whole.saved.decoder = self._decoder.state()
        super().save(shelved)

    def _restore(self, name: str) -> _Watch:
        return _Watch(self._station, name, checkpoints.load(self._station.database, name, _Saved) or _Saved())

    def _serve(self, watch: _Watch) -> None:
        judge, watch.ledger.model_problem = self._serving.current(watch.ledger.name)
        watch.pipeline.suspension = self._suspension
        if judge is not watch.pipeline.judge:
            watch.ledger.note(watch.pipeline.use(judge))
