"""The one path from encoded frames to verdicts and episodes, for the daemon and for files alike."""

import hashlib
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from offnominal_agent.config import Monitor
from offnominal_agent.core.camera_view import Exposure, Light, conformed, eight_bit
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.frame import CameraFault, FaultyFrame, Frame
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.formats.image.pixels import decode
from offnominal_agent.kinds.frames.episodes import CameraFaults, Defects
from offnominal_agent.kinds.frames.inspection import FrameJudge, Inspection
from offnominal_detectors.contract import Array

FROZEN_AFTER = 5
"""So many identical frames in a row. A real sensor's noise never repeats, but a message may be sent again."""


class CameraState(Struct):
    """All that a pipeline carries from one frame to the next, and over a restart."""

    defects: Defects = field(default_factory=Defects)
    faults: CameraFaults = field(default_factory=CameraFaults)
    last_digest: bytes = b""
    identical: int = 0


class CameraPipeline:
    """For each frame in turn: `inspect`, then `judge_frames` on any number at once, then `conclude`."""

    def __init__(self, monitor: Monitor, memory: CameraState | None = None) -> None:
        self.monitor = monitor
        self.memory = memory or CameraState()
        self.judge: FrameJudge | None = None
        self.suspension: str | None = None
        """Why the detector must not be called, while it must not."""

    @property
    def open_episodes(self) -> list[Episode]:
        return [*filter(None, [self.memory.defects.current]), *self.memory.faults.open.values()]

    def inspect(self, frame: Frame) -> Inspection:
        """Decodes a frame. Where it cannot be scored, the result has a reason."""
        seen, memory = Inspection(frame), self.memory
        try:
            decoded = decode(frame, self.monitor.roi)
        except FaultyFrame as faulty:
            seen.fault, seen.reason = faulty.fault, Reason.BAD_INPUT
            return seen
        picture = digest(decoded)
        seen.repeat = picture == memory.last_digest
        memory.last_digest, memory.identical = picture, memory.identical + 1 if seen.repeat else 1

        view = self.judge.view if self.judge else None
        seen.pixels = conformed(decoded, view.shape, view.levels) if view else eight_bit(decoded)
        seen.fault = (view.exposure if view else Exposure()).fault(Light.of(seen.pixels))
        if not seen.fault and memory.identical >= FROZEN_AFTER:
            seen.fault = CameraFault.FROZEN
        if seen.fault:
            seen.reason = Reason.BAD_INPUT
        elif view is None:
            seen.reason = Reason.NO_MODEL
        elif self.suspension:
            seen.reason, seen.failure = Reason.DETECTOR_FAILED, self.suspension
        return seen

    def conclude(self, seen: Inspection) -> list[Episode]:
        """The episodes that the frame has opened, changed or closed. Open ones change in place."""
        changed = self.memory.faults.feed(self.monitor, self.judge, seen)
        if self.judge and seen.verdict != Verdict.UNKNOWN:
            changed += self.memory.defects.feed(self.monitor, self.judge, seen)
        return changed


def score_inspections(
    inspected: Sequence[tuple[CameraPipeline, Inspection]],
    *,
    explain: bool = True,
    answered: Callable[[], None] = lambda: None,
) -> None:
    """Scores one batch for each model, whichever cameras saw it. `answered` follows each detector call."""
    batches: dict[FrameJudge, list[tuple[CameraPipeline, Inspection]]] = {}
    for pipeline, seen in inspected:
        if pipeline.judge and not seen.reason:
            batches.setdefault(pipeline.judge, []).append((pipeline, seen))
    for judge, batch in batches.items():
        try:
            judge.score([seen for _, seen in batch])
            answered()
            shown = [seen for each, seen in batch if each.memory.defects.may_show(each.monitor, seen)]
            if explain and shown:
                judge.explain(shown)
                answered()
        except Exception as error:  # A plug-in may raise anything, and the stream must go on.
            for _, seen in batch:
                seen.failure = f"{type(error).__name__}: {error}"
                if seen.verdict == Verdict.UNKNOWN:
                    seen.reason = Reason.DETECTOR_FAILED


def digest(pixels: Array) -> bytes:
    return hashlib.sha256(pixels.tobytes()).digest()
