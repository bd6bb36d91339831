"""From encoded frames to verdicts and episodes."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.camera_view import Exposure, Light, conformed, eight_bit
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.frame import CameraFault, FaultyFrame, Frame
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.errors import describe_error
from offnominal_agent.formats.image.pixels import decode
from offnominal_agent.kinds.frames.episodes import CameraFaults, Defects
from offnominal_agent.kinds.frames.inspection import Inspection, outcome_of
from offnominal_agent.kinds.kind import Kind, Outcome, Pipeline
from offnominal_detectors.contract import Array

LARGEST_BATCH = 32
FROZEN_AFTER = 5
"""So many identical frames in a row. A real sensor's noise never repeats, but a message may be sent again."""


class CameraState(Struct):
    """All that a pipeline carries from one frame to the next, and over a restart."""

    defects: Defects = field(default_factory=Defects)
    faults: CameraFaults = field(default_factory=CameraFaults)
    last_digest: bytes = b""
    identical: int = 0


class CameraPipeline(Pipeline[Sequence[Frame]]):
    """For each frame in turn: `inspect`, then `score_inspections` on any number at once, then `conclude`."""

    def __init__(self, kind: Kind, state: CameraState | None, explains: bool) -> None:
        super().__init__(kind, explains)
        self.state = state or CameraState()

    def batches(self, history: Iterable[Frame]) -> Iterator[Sequence[Frame]]:
        return in_batches(history)

    def feed(self, batch: Sequence[Frame]) -> Outcome:
        inspections = list(map(self.inspect, batch))
        score_inspections([(self, seen) for seen in inspections])
        episodes = [each for seen in inspections if self.explains for each in self.conclude(seen)]
        return outcome_of(inspections, episodes)

    @property
    def open_episodes(self) -> list[Episode]:
        return [*filter(None, [self.state.defects.current]), *self.state.faults.open.values()]

    def inspect(self, frame: Frame) -> Inspection:
        """Decodes a frame. Where it cannot be scored, the result has a reason."""
        seen, state = Inspection(frame), self.state
        try:
            decoded = decode(frame, self.monitor.roi)
        except FaultyFrame as faulty:
            seen.fault, seen.reason = faulty.fault, Reason.BAD_INPUT
            return seen
        picture = digest(decoded)
        seen.repeat = picture == state.last_digest
        state.last_digest, state.identical = picture, state.identical + 1 if seen.repeat else 1

        view = self.loaded.model.view if self.loaded else None
        seen.pixels = conformed(decoded, view.shape, view.levels) if view else eight_bit(decoded)
        seen.fault = (
            view.exposure.fault(Light.of(seen.pixels)) if view else Exposure().fault(Light.of(decoded))
        )
        if not seen.fault and state.identical >= FROZEN_AFTER:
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
        changed = self.state.faults.feed(self.rule, self.loaded, seen)
        if self.loaded and seen.verdict != Verdict.UNKNOWN:
            changed += self.state.defects.feed(self.rule, self.loaded, seen)
        return changed


def score_inspections(
    inspected: Sequence[tuple[CameraPipeline, Inspection]], answered: Callable[[], None] = lambda: None
) -> None:
    """Scores one batch for each model, whichever cameras saw it. `answered` follows each detector call."""
    batches: dict[LoadedModel, list[tuple[CameraPipeline, Inspection]]] = {}
    for pipeline, seen in inspected:
        if pipeline.loaded and not seen.reason:
            batches.setdefault(pipeline.loaded, []).append((pipeline, seen))
    for loaded, batch in batches.items():
        inspections, failures = [seen for _, seen in batch], []
        try:
            for seen, score, verdict in zip(inspections, *loaded.score(_stacked(inspections)), strict=True):
                seen.score, seen.verdict = float(score), Verdict(verdict)
        except Exception as error:  # A plug-in may raise anything, and the stream must go on.
            failures.append(describe_error(error))
        answered()
        shown = [
            seen for each, seen in batch if each.explains and each.state.defects.may_show(each.rule, seen)
        ]
        if shown and (told := loaded.explain(_stacked(shown), failures)):
            for seen, heat in zip(shown, told.blame, strict=True):
                seen.heat = heat
        answered()
        for seen in inspections if failures else ():
            seen.failure = failures[0]
            seen.reason = Reason.NONE if seen.verdict else Reason.DETECTOR_FAILED


def _stacked(inspections: Sequence[Inspection]) -> Array:
    return np.stack([each.pixels for each in inspections if each.pixels is not None])


def in_batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    rest = iter(frames)
    while batch := list(islice(rest, LARGEST_BATCH)):
        yield batch


def digest(pixels: Array) -> bytes:
    return hashlib.sha256(pixels.tobytes()).digest()
