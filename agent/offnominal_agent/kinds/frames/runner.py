"""Live monitors of cameras.

A frame that comes late goes through a second pipeline. It gets its verdict, and its episode reaches the queue
already closed, but it has no say in the camera's state or in a live episode.

A line may be waiting for each part, so a message that is refused gets a verdict too, in its turn. Only a
retained one and a duplicate get none.
"""

import time
from collections.abc import Sequence
from functools import partial
from itertools import islice

from msgspec import Struct, field

from offnominal_agent.core.frame import Frame
from offnominal_agent.core.limits import VERDICT_NAMES, Reason, Verdict
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import MINUTE, SECOND
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.image.payload import REASONS, FrameReader, UnreadablePart
from offnominal_agent.kinds.frames import Frames
from offnominal_agent.kinds.frames.arrivals import Arrivals
from offnominal_agent.kinds.frames.bare_verdicts import BareVerdictWriter
from offnominal_agent.kinds.frames.inspection import Inspection, outcome_of
from offnominal_agent.kinds.frames.pipeline import (
    CameraPipeline,
    CameraState,
    inspect_all,
    score_inspections,
)
from offnominal_agent.kinds.runner import (
    DEFAULT_STALE_AFTER,
    AssetRunner,
    Checkpoint,
    MonitorRunner,
    WorkerContext,
    next_batch_size,
)
from offnominal_agent.kinds.stats import MonitorStats, SavedStats
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.store import checkpoints, frames
from offnominal_agent.store.database import Database

_BATCH_SECONDS = 0.25
_LONGEST_CATCH_UP = 2.0
"""Seconds for which video goes unscored while the worker reads ahead for a newer frame."""
_VIDEO_STALE_AFTER = 30 * SECOND
_VIDEO_RECORDED_EVERY = {Reason.NO_MODEL: SECOND, Reason.UNKNOWN_MODE: SECOND, Reason.NONE: 60 * SECOND}
"""A first model needs frames soon. Later ones need them from every hour and every day."""
_SLACK = {"video": 2 * SECOND, "parts": MINUTE}
"""How far a live frame may trail the newest. Parts from stations side by side come a little out of order."""
_LATE_GAP = MINUTE
"""Late frames that were taken further apart than this share no episode."""


class _Arrival(Struct):
    frame: Frame
    received: int
    late: bool = False
    delay: int | None = 0
    """How long it was held up on its way to the agent. None where that may be any time."""


class _Checkpoint(Checkpoint, kw_only=True):
    state: CameraState = field(default_factory=CameraState, name="memory")
    last_recorded: int = 0
    newest: dict[str, _Arrival] = field(default_factory=dict)
    """For each asset, the video frame that waits to be scored. It is not yet counted as received."""
    newest_late: dict[str, _Arrival] = field(default_factory=dict)
    arrivals: Arrivals = field(default_factory=Arrivals)
    late_state: CameraState = field(default_factory=CameraState)
    last_late: int = 0


class _Camera(AssetRunner):
    def __init__(self, kind: Frames, context: WorkerContext, name: str) -> None:
        self.saved = checkpoints.load(context.database, name, _Checkpoint) or _Checkpoint()
        super().__init__(kind, context, name, self.saved)
        self.pipeline: CameraPipeline = kind.pipeline(self.saved.state)
        self._kind = kind
        self._unsaved: list[tuple[Frame, str]] = []

    def admit(self, frame: Frame, message: Message) -> _Arrival | None:
        """None for a repeat. A frame with no time of its own can be neither that nor late."""
        received, monitor = message.received, self._kind.monitor
        if not frame.timed:
            return _Arrival(frame, received, delay=None if message.queued else 0)
        arrivals, set_aside = self.saved.arrivals, self.saved.stats.tally.set_aside
        self.stats.unsaved = True
        if arrivals.is_repeat(frame):
            set_aside["duplicate"] += 1
            return None
        late = arrivals.is_late(frame.time, received, _SLACK[monitor.feed])
        set_aside["late"] += late
        if late:
            return _Arrival(frame, received, late=True, delay=None)
        delay = arrivals.delay(frame.time, received, monitor.verdict_deadline.micros // 8)
        return _Arrival(frame, received, delay=None if message.queued else delay)

    def pipeline_for(self, arrival: _Arrival) -> CameraPipeline:
        if not arrival.late:
            return self.pipeline
        if abs(arrival.frame.time - self.saved.last_late) > _LATE_GAP:
            self.saved.late_state = CameraState()
        self.saved.last_late = arrival.frame.time
        late = self._kind.pipeline(self.saved.late_state)
        late.use(self.pipeline.loaded)
        late.suspension = self.pipeline.suspension
        return late

    def conclude(self, pipeline: CameraPipeline, seen: Inspection, received: int) -> None:
        episodes, about = pipeline.conclude(seen), {"part": seen.frame.part}
        if self._kind.monitor.mode:
            about["mode"] = seen.frame.mode
        if seen.fault:
            about["cause"] = f"the frame is {seen.fault}"
        if pipeline is self.pipeline:
            self.saved.stats.last_sample, self.saved.stats.skew = received, seen.frame.time - received
            self.record(outcome_of([seen], episodes), received, **about)
        else:
            for episode in episodes:
                episode.late = True
            self.stats.count(outcome_of([seen], episodes), **about, late=True)
        if self._worth_recording(seen, received):
            self.saved.last_recorded = received
            self._unsaved.append((seen.frame, VERDICT_NAMES[seen.verdict]))

    def _mode(self, loaded: LoadedModel) -> float:
        return self.saved.state.mode

    def _save_recordings(self, database: Database) -> None:
        for frame, verdict in self._unsaved:
            frames.append(database, self.name, frame, verdict)
        self._unsaved = []

    def status(self) -> MonitorStatus:
        status, episodes = super().status(), self.pipeline.open_episodes
        if status.state == "no_model" and episodes:
            status.detail = f"{episodes[-1].summary}, and such frames are not recorded"
        return status

    def _worth_recording(self, seen: Inspection, received: int) -> bool:
        if seen.repeat or seen.reason not in _VIDEO_RECORDED_EVERY:
            return False
        since = abs(received - self.saved.last_recorded)
        return self.pipeline.monitor.feed == "parts" or since >= _VIDEO_RECORDED_EVERY[seen.reason]

    def _stale_after(self) -> int:
        monitor = self.pipeline.monitor
        if monitor.stale_after:
            return monitor.stale_after.micros
        # A frame is already as old as its scoring took when its verdict is known.
        usual = _VIDEO_STALE_AFTER if monitor.feed == "video" else DEFAULT_STALE_AFTER
        between_frames = round(SECOND / monitor.frame_rate) if monitor.has_stream else 0
        return usual + between_frames + monitor.detector_timeout.micros


class CameraRunner(MonitorRunner[_Camera]):
    """`take` scores parts at once, and keeps the newest frame of a video for `catch_up`."""

    def __init__(self, kind: Frames, context: WorkerContext, name: str) -> None:
        super().__init__(kind, context, name, REASONS, partial(_Camera, kind, context))
        self._kind = kind
        self._batch = 1
        """How many frames it can score at once, and still leave the worker free to report."""
        self._reader = FrameReader(self._monitor)
        self._bare_verdicts = BareVerdictWriter(kind, context)
        self._scored_at = time.monotonic()

    @property
    def _waiting(self) -> tuple[dict[str, _Arrival], dict[str, _Arrival]]:
        """The live frames, and the late ones."""
        return self._whole.saved.newest, self._whole.saved.newest_late

    def release(self, asset: str) -> None:
        for waiting in self._waiting:
            if waiting.pop(asset, None):
                self._count_skipped()

    @property
    def batch_limit(self) -> int | None:
        return None if self._kind.is_continuous else self._batch

    @property
    def waiting_since(self) -> float | None:
        return self._scored_at if any(self._waiting) else None

    def take(self, messages: Sequence[Message]) -> None:
        self.stats.unsaved = True
        arrivals: list[tuple[str, _Arrival]] = []
        for message in messages:
            try:
                arrivals += filter(None, [self._read(message)])
            except Refusal as refusal:
                self.tally.received += 1
                self._refuse(message, refusal)
                if self._is_a_part(message):
                    self._score(arrivals)
                    arrivals = []
                    self._answer_unknown(message, *self._reader.identify(message), refusal.cause)
        if self._kind.is_continuous:
            self._keep_newest(arrivals)
        else:
            self._score(arrivals)

    def refuse_unread(self, messages: Sequence[Message], cause: str) -> None:
        super().refuse_unread(messages, cause)
        for message in filter(self._is_a_part, messages):
            self._answer_unknown(message, *self._reader.identify(message, skims=True), cause)

    def statuses(self) -> list[MonitorStatus]:
        statuses = super().statuses()
        statuses[0].notes += self._bare_verdicts.notes()
        return statuses

    def _is_a_part(self, message: Message) -> bool:
        return self._kind.judges_parts and not message.retained

    def _answer_unknown(self, message: Message, asset: str, part: str | None, cause: str) -> None:
        """Such a message shows nothing of the camera, so it makes no asset, no episode and no state."""
        context, name = self._context, f"{self._name}.{asset}" if asset else self._name
        known = self._assets.get(asset)
        stats = (
            known.stats
            if known
            else MonitorStats(self._kind, context.config, context.outbox, name, SavedStats())
        )
        seen = Inspection(Frame(b"", message.received, part), reason=Reason.BAD_INPUT)
        stats.count(outcome_of([seen], []), part=part, cause=cause)
        self._bare_verdicts.write(name, Verdict.UNKNOWN, message.received)

    def _keep_newest(self, arrivals: list[tuple[str, _Arrival]]) -> None:
        for asset, arrival in arrivals:
            waiting = self._waiting[arrival.late]
            if before := waiting.get(asset):
                self._count_skipped()
                if before.frame.timed and arrival.frame.timed and arrival.frame.time < before.frame.time:
                    continue
            waiting[asset] = arrival

    def _count_skipped(self) -> None:
        self.tally.received += 1
        self.tally.skipped += 1

    def catch_up(self, behind: bool) -> None:
        """Scores one batch of video, from the cameras that have waited longest. Late frames go last.

        While `behind`, newer frames may be in the journal, and those here are not yet worth scoring.
        """
        if not behind or time.monotonic() - self._scored_at > _LONGEST_CATCH_UP:
            every = ((waiting, asset) for waiting in self._waiting for asset in waiting)
            turn = list(islice(every, self._batch))
            with self._context.watchdog.running(self._name):
                self._score([(asset, waiting.pop(asset)) for waiting, asset in turn])

    def _read(self, message: Message) -> tuple[str, _Arrival] | None:
        """None for a duplicate. Raises Refusal."""
        asset, frame, flaw = self._frame_in(message)
        if asset not in self._assets and len(self._assets) > self._monitor.max_assets:
            raise Refusal("too_many_assets", f'"{asset[:80]}" is one asset too many; raise max_assets')
        arrival = self._asset(asset).admit(frame, message)
        if arrival is None:
            self.tally.received += 1
            return None
        if flaw:
            self._refuse(message, flaw)
        return asset, arrival

    def _frame_in(self, message: Message) -> tuple[str, Frame, Refusal | None]:
        """A part with no image is counted as refused, and still gets a verdict."""
        try:
            return *self._reader.read(message), None
        except UnreadablePart as part:
            if self._kind.is_continuous:
                raise
            return part.asset, part.frame, part

    def _refuse(self, message: Message, refusal: Refusal) -> None:
        self.stats.refuse({refusal.reason: 1}, {refusal.reason: refusal.example(message)})

    def _score(self, arrivals: list[tuple[str, _Arrival]]) -> None:
        if not arrivals:
            return
        began = time.monotonic()
        cameras = [self._asset(asset) for asset, _ in arrivals]
        pairs = zip(cameras, arrivals, strict=True)
        given = [(camera.pipeline_for(arrival), arrival.frame) for camera, (_, arrival) in pairs]
        inspected = []
        for (pipeline, _), seen in zip(given, inspect_all(given), strict=True):
            inspected.append((pipeline, seen))
            self._context.watchdog.renew()
        score_inspections(inspected, answered=self._context.watchdog.renew)
        for camera, (pipeline, seen), (_, arrival) in zip(cameras, inspected, arrivals, strict=True):
            camera.conclude(pipeline, seen, arrival.received)
            self._bare_verdicts.write(camera.name, seen.verdict, arrival.received, arrival.delay)
        self.tally.received += len(arrivals)
        self.stats.unsaved = True
        self._scored_at = time.monotonic()
        # Frames that never reached the detector say nothing of its pace.
        if scored := sum(not seen.reason for _, seen in inspected):
            affordable = next_batch_size(
                self._batch, scored, self._scored_at - began, _BATCH_SECONDS, growth=2
            )
            self._batch = min(affordable, cameras[0].pipeline.largest_batch)

    def _serve(self, asset: _Camera) -> None:
        before = asset.pipeline.loaded
        super()._serve(asset)
        if asset.pipeline.loaded is not before:
            self._batch = 1
