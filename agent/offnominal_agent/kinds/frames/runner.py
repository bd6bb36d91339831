"""Live monitors of cameras."""

import logging
import time
from collections.abc import Sequence
from itertools import islice

from msgspec import Struct, field

from offnominal_agent.core.frame import Frame
from offnominal_agent.core.limits import VERDICT_NAMES, Reason
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import SECOND
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.image.payload import REASONS, FrameReader
from offnominal_agent.kinds.frames.inspection import FrameJudge, Inspection, columns
from offnominal_agent.kinds.frames.pipeline import CameraPipeline, CameraState, score_inspections
from offnominal_agent.kinds.runner import DEFAULT_STALE_AFTER, MonitorRunner, WorkerContext
from offnominal_agent.kinds.stats import MonitorStats, SavedStats
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.store import checkpoints, frames
from offnominal_agent.store.database import Database

_LARGEST_BATCH = 32
_BATCH_SECONDS = 0.25
_LONGEST_CATCH_UP = 2.0
"""Seconds for which video goes unscored while the worker reads ahead for a newer frame."""
_VIDEO_STALE_AFTER = 30 * SECOND
_VIDEO_RECORDED_EVERY = {Reason.NO_MODEL: SECOND, Reason.NONE: 60 * SECOND}
"""A first model needs frames soon. Later ones need them from every hour and every day."""
log = logging.getLogger(__name__)


class _Arrival(Struct):
    frame: Frame
    received: int


class _Checkpoint(Struct, kw_only=True):
    books: SavedStats = field(default_factory=SavedStats)
    memory: CameraState = field(default_factory=CameraState)
    last_recorded: int = 0
    newest: dict[str, _Arrival] = {}
    """For each asset, the video frame that waits to be scored. It is not yet counted as received."""


class _Camera:
    def __init__(self, context: WorkerContext, name: str, saved: _Checkpoint) -> None:
        self.saved, self._monitor = saved, context.config.monitor(name)
        self.stats = MonitorStats(context.config, context.news, name, saved.books)
        self.pipeline = CameraPipeline(self._monitor, saved.memory)
        self._unsaved: list[tuple[Frame, str]] = []

    def conclude(self, seen: Inspection, received: int) -> None:
        stats = self.stats
        times, scores, verdicts, reasons = columns([seen])
        stats.books.last_sample, stats.books.skew = received, seen.frame.time - received
        stats.count(scores, verdicts, reasons, received)
        stats.publish_verdicts(times, scores, verdicts, reasons, [seen.frame.part])
        stats.note(self.pipeline.conclude(seen))
        if seen.failure and seen.failure != stats.failure:
            log.error("%s: the detector failed: %s", stats.name, seen.failure)
        if not seen.fault:
            stats.failure = seen.failure
        if self._worth_recording(seen, received):
            self.saved.last_recorded = received
            self._unsaved.append((seen.frame, VERDICT_NAMES[seen.verdict]))

    def save(self, database: Database, shelved: bool) -> None:
        for frame, verdict in self._unsaved:
            frames.append(database, self.stats.name, frame, verdict)
        self._unsaved = []
        self.stats.save(database, shelved)
        checkpoints.save(database, self.stats.name, self.saved)

    def status(self) -> MonitorStatus:
        judge, episodes = self.pipeline.judge, self.pipeline.open_episodes
        model, limits = (judge.model, judge.limits) if judge else (None, None)
        status = self.stats.status(model, limits, episodes, self._stale_after())
        if status.state == "no_model" and episodes:
            status.detail = f"{episodes[-1].summary}, and such frames are not recorded"
        return status

    def _worth_recording(self, seen: Inspection, received: int) -> bool:
        if seen.repeat or seen.reason not in _VIDEO_RECORDED_EVERY:
            return False
        since = abs(received - self.saved.last_recorded)
        return self._monitor.feed == "parts" or since >= _VIDEO_RECORDED_EVERY[seen.reason]

    def _stale_after(self) -> int:
        monitor = self._monitor
        if monitor.stale_after:
            return monitor.stale_after.micros
        # A frame is already as old as its scoring took when its verdict is known.
        usual = _VIDEO_STALE_AFTER if monitor.feed == "video" else DEFAULT_STALE_AFTER
        return usual + monitor.detector_timeout.micros


class CameraRunner(MonitorRunner[_Camera]):
    """`take` scores parts at once, and keeps the newest frame of a video for `catch_up`."""

    def __init__(self, context: WorkerContext, name: str) -> None:
        super().__init__(context, name, REASONS)
        self.video = self._monitor.feed == "video"
        self.batch = 1
        """How many frames it can score at once, and still leave the worker free to report."""
        self._reader = FrameReader(self._monitor)
        self._models = ModelCache(context.config.data_dir, self._monitor, FrameJudge, self._guard)
        self._scored_at = time.monotonic()
        self._newest = self._whole.saved.newest
        if self._reader.per_asset:
            self._recall_assets()

    @property
    def waiting_since(self) -> float | None:
        """When it last scored, by the monotonic clock, if a video frame is waiting."""
        return self._scored_at if self._newest else None

    def _take(self, messages: Sequence[Message]) -> None:
        arrivals = list(filter(None, map(self._read, messages)))
        self.stats.unsaved = True
        if not self.video:
            self._score(arrivals)
            return
        for asset, arrival in arrivals:
            if asset in self._newest:
                self._tally.received += 1
                self._tally.skipped += 1
            self._newest[asset] = arrival

    def catch_up(self, behind: bool) -> None:
        """Scores one batch of video, from the cameras that have waited longest.

        While `behind`, newer frames may be in the journal, and those here are not yet worth scoring.
        """
        if not behind or time.monotonic() - self._scored_at > _LONGEST_CATCH_UP:
            assets = list(islice(self._newest, self.batch))
            with self._guard.heartbeat.running(self._name):
                self._score([(asset, self._newest.pop(asset)) for asset in assets])

    def _read(self, message: Message) -> tuple[str, _Arrival] | None:
        try:
            asset, frame = self._reader.read(message)
            if asset not in self._assets and len(self._assets) > self._monitor.max_assets:
                raise Refusal("too_many_assets", f'"{asset[:80]}" is one asset too many; raise max_assets')
        except Refusal as refusal:
            self._tally.received += 1
            self.stats.refuse({refusal.reason: 1}, {refusal.reason: refusal.example(message)})
            return None
        self._asset(asset)
        return asset, _Arrival(frame, message.received)

    def _score(self, arrivals: list[tuple[str, _Arrival]]) -> None:
        if not arrivals:
            return
        began = time.monotonic()
        cameras = [self._asset(asset) for asset, _ in arrivals]
        inspected = []
        for camera, (_, arrival) in zip(cameras, arrivals, strict=True):
            inspected.append((camera.pipeline, camera.pipeline.inspect(arrival.frame)))
            self._guard.heartbeat.renew()
        score_inspections(inspected, answered=self._guard.heartbeat.renew)
        for camera, (_, seen), (_, arrival) in zip(cameras, inspected, arrivals, strict=True):
            camera.conclude(seen, arrival.received)
        self._tally.received += len(arrivals)
        self.stats.unsaved = True
        self._scored_at = time.monotonic()
        # Frames that never reached the detector say nothing of its pace.
        if scored := sum(not seen.reason for _, seen in inspected):
            affordable = scored * _BATCH_SECONDS / max(self._scored_at - began, 1e-6)
            self.batch = max(1, min(int(affordable), 2 * self.batch, _LARGEST_BATCH))

    def _serve(self, camera: _Camera) -> None:
        judge, camera.stats.model_problem = self._models.current(camera.stats.name)
        if judge is not camera.pipeline.judge:
            camera.pipeline.judge, self.batch = judge, 1
        camera.pipeline.suspension = self._suspension

    def _restore(self, name: str) -> _Camera:
        return _Camera(
            self._context, name, checkpoints.load(self._context.database, name, _Checkpoint) or _Checkpoint()
        )
