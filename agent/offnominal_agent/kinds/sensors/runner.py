"""Live monitors of sensors."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import field

from offnominal_agent.clock import now
from offnominal_agent.core.limits import Reason
from offnominal_agent.core.message import Message, Publication
from offnominal_agent.core.mismatches import missing_channels, too_slow
from offnominal_agent.core.model import FOREVER, Model
from offnominal_agent.core.samples import NO_SAMPLE, SECOND, Flag, Samples, Times
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.summaries import HourSums
from offnominal_agent.core.timeline import NEVER
from offnominal_agent.core.topics import Topics
from offnominal_agent.formats.common.batch import Decoded
from offnominal_agent.formats.registry import REASONS
from offnominal_agent.kinds.runner import (
    DEFAULT_STALE_AFTER,
    AssetRunner,
    Checkpoint,
    MonitorRunner,
    WorkerContext,
    next_batch_size,
)
from offnominal_agent.kinds.sensors import Sensors
from offnominal_agent.kinds.sensors.input_notes import FieldNotes, UnwatchedChannels, common_units
from offnominal_agent.kinds.sensors.outcome import SensorOutcome
from offnominal_agent.kinds.sensors.pipeline import SensorPipeline, marker
from offnominal_agent.kinds.sensors.state import PipelineState
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.store import checkpoints, history
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.text import listed

_FIRST_SLICE = 16
_BURST = 3 * SECOND // 2
_WIDENING_SHOWN = 1.5
_LEAST_STALE_AFTER = 10 * SECOND


class _Checkpoint(Checkpoint, kw_only=True):
    state: PipelineState = field(default_factory=PipelineState, name="memory")
    spread: int = 0
    """How much older the first of a message's samples is than its last, for sources that send in batches."""
    channels: dict[str, None] = field(default_factory=dict)
    """Those heard so far."""
    decoder: bytes = b""
    hour: HourSums = field(default_factory=HourSums)


class _Asset(AssetRunner):
    def __init__(self, kind: Sensors, context: WorkerContext, name: str) -> None:
        self.saved = checkpoints.load(context.database, name, _Checkpoint) or _Checkpoint()
        super().__init__(kind, context, name, self.saved)
        self.pipeline: SensorPipeline = kind.pipeline(self.saved.state)
        self.pipeline.hour = self.saved.hour
        self._unsaved = history.Unsaved()
        self._unwatched = UnwatchedChannels(name, kind.monitor)
        self._online = False
        self._burst = (0, 0, 0)
        """The last silence: how long it was, when it ended, and the time of the row that ended it."""
        self._since_step: dict[str, None] = {}
        """The channels that have come since the last step."""

    def take(self, samples: Samples) -> None:
        heard = dict.fromkeys(samples.channels)
        self.saved.channels |= heard
        self._since_step |= heard
        self._unwatched.take(samples)
        for batch in samples.batches():
            self._keep(self.pipeline.feed(batch))

    def interrupt(self, received: int, *, session_kept: bool) -> None:
        self.flush(received, in_any_case=True)
        self.coverage.last = None
        if not session_kept and (clock := self.saved.state.timeline.clock) > NEVER:
            self._keep(self.pipeline.feed(marker(clock, received, Flag.BREAK)))
        steps = self.saved.state.steps
        if steps and steps.aligner.alive:
            # Sparkplug says nothing of a value that stays as it is, so its next step may never come.
            self.saved.stats.reason = int(Reason.WAITING)
        self.pipeline.expire(received)
        self.stats.unsaved |= self.saved.stats.last_sample is not None

    def flush(self, moment: int, *, in_any_case: bool = False) -> None:
        if outcome := self.pipeline.flush(moment, in_any_case=in_any_case):
            self._keep(outcome)

    def tick(self, online: bool) -> None:
        """Closes the grid steps that have passed since channels sent on change last spoke."""
        self._online, moment = online, now()
        self.flush(moment)
        saved, state, loaded = self.saved, self.saved.state, self.pipeline.loaded
        if not (online and loaded and state.steps and saved.stats.last_sample):
            return
        aligner, period = state.steps.aligner, loaded.model.layout.period
        # Whole rows need no grid. But a source that is alive may send a fault once, and nothing after it.
        is_unsettled = aligner.alive and (state.machine.flagged > 0 or aligner.unheard is not None)
        if not (aligner.on_grid or is_unsettled) or not self._may_tick(moment):
            return
        source_time = moment + state.timeline.lead - 2 * max(saved.spread, 0) - SECOND // 2
        next_step = -(-aligner.clock // period) * period + (0 if aligner.on_grid else 2 * period)
        if source_time > next_step and moment - saved.stats.last_sample <= self._stale_after():
            aligner.on_grid = True
            self._keep(self.pipeline.feed(marker(source_time, moment, Flag.TICK)))

    def _may_tick(self, moment: int) -> bool:
        """A row that is held back may be a change, and the old value must not be scored meanwhile."""
        state = self.saved.state
        holds_rows_back = state.timeline.suspect or state.reorder.waiting or state.backlog.is_draining(moment)
        return state.timeline.clock > NEVER and not holds_rows_back

    def _keep(self, outcome: SensorOutcome) -> None:
        stats, set_aside = self.stats, self.stats.saved.tally.set_aside
        set_aside["duplicate"] += int(np.count_nonzero(outcome.repeated))
        set_aside["late"] += outcome.late
        set_aside["future"] += outcome.future
        stats.unsaved = True
        if len(outcome.accepted):
            self._unsaved.add(outcome.accepted)
        if len(outcome.times):
            self._since_step = {}
            self._hours += outcome.hours
            self.record(outcome, int(outcome.live.received[-1]))
        else:
            stats.note(outcome.episodes)
        if outcome.live.channels and len(live := outcome.live.without(NO_SAMPLE)):
            self._note_life(live, outcome.times)
        if outcome.late_steps and self.pipeline.kind.is_continuous:
            stats.note(outcome.late_steps.episodes)
        elif outcome.late_steps:
            stats.count(outcome.late_steps, late=True)

    def _note_life(self, live: Samples, steps: Times) -> None:
        saved, stats = self.saved, self.saved.stats
        first, received, newest = int(live.received[0]), int(live.received[-1]), int(live.times[-1])
        silence = first - (stats.last_sample or first)
        if silence > _BURST:
            self._burst = silence, first, int(live.times[0])
            is_unscored = not len(steps) or steps[-1] < live.times[0]
            if is_unscored and not stats.reason and silence > self._stale_after():
                # The last verdict is from before the silence.
                stats.reason = int(Reason.WARMING_UP)
        stats.last_sample, stats.skew = received, newest - received
        saved.spread = newest - int(live.times[live.received.searchsorted(received) % len(live)])
        silence, began, oldest = self._burst
        if received - began < _BURST and newest - oldest <= silence + _BURST:
            # A gateway that flushes now and then sends what it read in the silence, a message each.
            saved.spread = max(saved.spread, newest - oldest)

    def _save_recordings(self, database: Database) -> None:
        self._unsaved.save(database, self.name)

    def _mode(self, loaded: LoadedModel) -> float:
        tail = self.saved.state.tail
        return float(tail.modes[-1]) if tail else super()._mode(loaded)

    def status(self) -> MonitorStatus:
        status, loaded = super().status(), self.pipeline.loaded
        status.notes = self._unwatched.notes(loaded.model if loaded else None)
        if self.saved.stats.reason == Reason.WAITING and (unheard := self.pipeline.unheard):
            waits = f"{listed(unheard)} may have changed unheard, and must be sent again"
            status.detail = waits if status.state == "waiting" else f"{status.detail}. {waits}"
        elif status.state == "stale" and self.saved.state.timeline.streaks:
            status.detail += ". The rows that came since are older than that, and are scored as late"
        elif loaded and status.state in ("warming_up", "bad_input", "degraded"):
            source, state = ", ".join(self.pipeline.monitor.topics), self.saved.state
            lacking = missing_channels(status.name, loaded.model, self.saved.channels, source)
            if status.state == "bad_input" and self._since_step and self._has_stalled():
                lacking = missing_channels(status.name, loaded.model, self._since_step, source)
            slow = too_slow(status.name, loaded.model, state.timeline.stride)
            status.detail = lacking or slow or status.detail
            if lacking and not state.tail:
                status.state = "bad_input"
        elif status.state == "normal" and (widening := self.pipeline.widening) >= _WIDENING_SHOWN:
            status.detail = (
                f"scores are divided by up to {widening:.2g}, since they peaked on many recent days"
            )
        return status

    def _has_stalled(self) -> bool:
        last_step = self.saved.stats.last_step
        return last_step is not None and now() - last_step > self._stale_after()

    def _stale_after(self) -> int:
        monitor, loaded, steps = self.pipeline.monitor, self.pipeline.loaded, self.saved.state.steps
        if steps and steps.aligner.alive and self._online and not self.saved.state.timeline.suspect:
            return FOREVER
        if monitor.stale_after:
            return monitor.stale_after.micros
        if loaded is None or loaded.model.layout.silence == FOREVER:
            return DEFAULT_STALE_AFTER
        return max(
            loaded.model.layout.silence, 2 * min(self.saved.spread, DEFAULT_STALE_AFTER), _LEAST_STALE_AFTER
        )


class SensorRunner(MonitorRunner[_Asset]):
    def __init__(self, kind: Sensors, context: WorkerContext, name: str) -> None:
        super().__init__(kind, context, name, REASONS, partial(_Asset, kind, context))
        self._decoder = kind.decoder(self._whole.saved.decoder)
        self._slice = _FIRST_SLICE
        self._notes = FieldNotes(name)
        self._models: dict[str, Model] = {}
        """By asset's name. The decoder goes by their channels and units."""
        self._watched: set[str] = set()
        self._has_new_model = False
        if Topics(self._monitor).per_asset and len(self._assets) == 1:
            # An asset's first messages are decoded before it is known whose they are.
            fitted = (each for each in Bundles.names(context.config.data_dir) if each.startswith(f"{name}."))
            if first := next(fitted, None):
                self._note_model("", context.model_for(first)[0])

    def _serve(self, asset: _Asset) -> None:
        super()._serve(asset)
        self._note_model(asset.name, asset.pipeline.loaded)

    def _note_model(self, name: str, loaded: LoadedModel | None) -> None:
        if loaded and self._models.get(name) is not loaded.model:
            self._models.pop("", None)
            self._models[name], self._has_new_model = loaded.model, True

    def take(self, messages: Sequence[Message]) -> None:
        """`detector_timeout` holds for each slice, so that a long queue is not taken for a hang."""
        start = 0
        while some := messages[start : start + self._slice]:
            began = time.monotonic()
            self._score(some)
            start += len(some)
            seconds, budget = time.monotonic() - began, self._monitor.detector_timeout / 20
            self._slice = next_batch_size(self._slice, len(some), seconds, budget, growth=8)

    def _score(self, messages: Sequence[Message]) -> None:
        self.tally.received += len(messages)
        self.stats.unsaved = True
        if self._has_new_model:
            models, self._has_new_model = self._models.values(), False
            self._watched = {name for model in models for name in model.layout.channels}
            self._decoder.expect(self._watched, common_units(models))
            if (own := self._models.get(self._name)) and not self._whole.saved.per_asset:
                self._decoder.adopt(own.sources)
        for decoded in self._decoder.pieces(messages):
            self._take_decoded(decoded)
            self._context.watchdog.renew()

    def _take_decoded(self, decoded: Decoded) -> None:
        self.stats.refuse(decoded.refused, decoded.examples)
        self._notes.take(decoded, self._watched)
        self._send(decoded.publish)
        for asset, samples in decoded.samples.items():
            self._asset(asset).take(samples)

    def _send(self, commands: list[tuple[str, bytes]]) -> None:
        for topic, payload in commands:
            self._context.outbox.publications.append(Publication(topic, payload, qos=0, always=True))

    def release(self, asset: str) -> None:
        self._decoder.release(asset)
        self._has_new_model |= self._models.pop(f"{self._name}.{asset}", None) is not None

    def statuses(self) -> list[MonitorStatus]:
        whole, *assets = super().statuses()
        whole.notes = self._notes.current() + whole.notes
        return [whole, *assets]

    def interrupt(self, received: int, *, session_kept: bool) -> None:
        self._decoder.forget()
        with self._context.watchdog.running(self._name):
            for asset in self._assets.values():
                asset.interrupt(received, session_kept=session_kept)

    def tick(self, online: bool) -> None:
        if online and self._monitor.request_rebirth:
            self._send(self._decoder.requests(now()))
        with self._context.watchdog.running(self._name):
            for asset in self._assets.values():
                asset.tick(online)
                self._context.watchdog.renew()

    def save(self, shelved: Mapping[str, int]) -> None:
        self._whole.saved.decoder = self._decoder.state()
        super().save(shelved)
