"""From encoded frames to verdicts and episodes."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.camera_view import Exposure, Light, conformed, eight_bit
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.frame import CameraFault, FaultyFrame, Frame, mode_of
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.errors import describe_error
from offnominal_agent.formats.image.pixels import decode
from offnominal_agent.kinds.frames.episodes import CameraFaults, Defects, UnknownProducts
from offnominal_agent.kinds.frames.inspection import Inspection, outcome_of
from offnominal_agent.kinds.kind import Kind, Outcome, Pipeline
from offnominal_detectors.contract import Array

LARGEST_BATCH = 64
_PIXELS_IN_A_BATCH = 2**24
_MOST_DECODERS = 8
FROZEN_AFTER = 5
"""So many identical frames in a row. A real sensor's noise never repeats, but a message may be sent again."""


class CameraState(Struct):
    """All that a pipeline carries from one frame to the next, and over a restart."""

    defects: Defects = field(default_factory=Defects)
    faults: CameraFaults = field(default_factory=CameraFaults)
    last_digest: bytes = b""
    identical: int = 0
    products: UnknownProducts = field(default_factory=UnknownProducts)
    mode: float = 0.0


class CameraPipeline(Pipeline[Sequence[Frame]]):
    """`inspect_all` and `score_inspections` take any number of frames, and `conclude` each in turn."""

    def __init__(self, kind: Kind, state: CameraState | None, explains: bool) -> None:
        super().__init__(kind, explains)
        self.state = state or CameraState()

    def use(self, loaded: LoadedModel | None) -> list[Episode]:
        return super().use(loaded) + (self.state.products.close_known(loaded.model) if loaded else [])

    def batches(self, history: Iterable[Frame]) -> Iterator[Sequence[Frame]]:
        return in_batches(history, self.largest_batch)

    @property
    def largest_batch(self) -> int:
        """Fewer of large frames, which are all decoded at once."""
        model = self.loaded and self.loaded.model
        views = filter(None, [model.view, *(each.view for each in model.mode_models)] if model else [])
        pixels = max((view.shape[0] * view.shape[1] for view in views), default=1)
        return max(min(_PIXELS_IN_A_BATCH // pixels, LARGEST_BATCH), 1)

    def feed(self, batch: Sequence[Frame]) -> Outcome:
        inspections = list(inspect_all([(self, frame) for frame in batch]))
        score_inspections([(self, seen) for seen in inspections])
        episodes = [each for seen in inspections if self.explains for each in self.conclude(seen)]
        return outcome_of(inspections, episodes)

    @property
    def open_episodes(self) -> list[Episode]:
        state = self.state
        products = (each.episode for each in state.products.open)
        return [*filter(None, [state.defects.current]), *products, *state.faults.open.values()]

    def look_at(self, frame: Frame) -> tuple[Inspection, bytes | None]:
        """Decodes a frame, and gives its digest too. It changes nothing, so any thread may call it."""
        seen = Inspection(frame)
        if known := self.loaded and self.loaded.model.view_for(frame):
            seen.mode, seen.view = known
        view = seen.view
        try:
            decoded = decode(frame, self.monitor.roi, view.size if view else None)
        except FaultyFrame as faulty:
            seen.fault = faulty.fault
            return seen, None
        seen.pixels = conformed(decoded, view.shape, view.levels) if view else eight_bit(decoded)
        seen.fault = (
            view.exposure.fault(Light.of(seen.pixels)) if view else Exposure().fault(Light.of(decoded))
        )
        if self.monitor.mode and not view and mode_of(frame.mode) is None:
            seen.fault = CameraFault.NO_PRODUCT
        return seen, digest(decoded)

    def follow(self, seen: Inspection, picture: bytes | None) -> Inspection:
        """Takes each decoded frame in turn. Where it cannot be scored, the result has a reason."""
        state = self.state
        if picture:
            seen.repeat = picture == state.last_digest
            state.last_digest, state.identical = picture, state.identical + 1 if seen.repeat else 1
            state.mode = seen.mode
        if not seen.fault and state.identical >= FROZEN_AFTER:
            seen.fault = CameraFault.FROZEN
        if seen.fault:
            seen.reason = Reason.BAD_INPUT
        elif seen.view is None:
            seen.reason = Reason.UNKNOWN_MODE if self.loaded else Reason.NO_MODEL
        elif self.suspension:
            seen.reason, seen.failure = Reason.DETECTOR_FAILED, self.suspension
        return seen

    def conclude(self, seen: Inspection) -> list[Episode]:
        """The episodes that the frame has opened, changed or closed. Open ones change in place."""
        changed = self.state.faults.feed(self.rule, self.loaded, seen)
        changed += self.state.products.feed(seen)
        if self.loaded and seen.verdict != Verdict.UNKNOWN:
            changed += self.state.defects.feed(self.rule, self.loaded, seen)
        return changed


def inspect_all(frames: Sequence[tuple[CameraPipeline, Frame]]) -> Iterator[Inspection]:
    """Decodes on every core, since a GPU scores frames faster than one core can decode them."""
    each = map if len(frames) == 1 else _decoders().map
    looks = each(lambda pair: pair[0].look_at(pair[1]), frames)
    return (pipeline.follow(*look) for (pipeline, _), look in zip(frames, looks, strict=True))


@cache
def _decoders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_DECODERS), "decoder")


def score_inspections(
    inspected: Sequence[tuple[CameraPipeline, Inspection]], answered: Callable[[], None] = lambda: None
) -> None:
    """One batch for each model and product, whichever cameras saw it. `answered` follows each call."""
    batches: dict[tuple[LoadedModel, float], list[tuple[CameraPipeline, Inspection]]] = {}
    for pipeline, seen in inspected:
        if pipeline.loaded and not seen.reason:
            batches.setdefault((pipeline.loaded, seen.mode), []).append((pipeline, seen))
    for (loaded, mode), batch in batches.items():
        inspections, failures = [seen for _, seen in batch], []
        try:
            scores, verdicts = loaded.score(_stacked(inspections), mode)
            for seen, score, verdict in zip(inspections, scores, verdicts, strict=True):
                seen.score, seen.verdict = float(score), Verdict(verdict)
        except Exception as error:  # A plug-in may raise anything, and the stream must go on.
            failures.append(describe_error(error))
        answered()
        shown = [
            seen for each, seen in batch if each.explains and each.state.defects.may_show(each.rule, seen)
        ]
        if shown and (told := loaded.explain(_stacked(shown), failures, mode)):
            for seen, heat in zip(shown, told.blame, strict=True):
                seen.heat = heat
        answered()
        for seen in inspections if failures else ():
            seen.failure = failures[0]
            seen.reason = Reason.NONE if seen.verdict else Reason.DETECTOR_FAILED


def _stacked(inspections: Sequence[Inspection]) -> Array:
    return np.stack([each.pixels for each in inspections if each.pixels is not None])


def in_batches(frames: Iterable[Frame], size: int = LARGEST_BATCH) -> Iterator[list[Frame]]:
    rest = iter(frames)
    while batch := list(islice(rest, size)):
        yield batch


def digest(pixels: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).digest()
