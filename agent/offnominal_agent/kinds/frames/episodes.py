"""Groups a camera's frames into episodes: of what it looks at, and of the camera itself."""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.episodes.faults import (
    STEPS_TO_CLEAR,
    OpenFault,
    follow_fault,
    unknown_mode_episode,
)
from offnominal_agent.core.episodes.tracker import EpisodeRule, Tracker
from offnominal_agent.core.frame import CameraFault, Frame, mode_of
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.model import Model
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.kinds.frames.inspection import Inspection
from offnominal_agent.kinds.frames.pictures import as_jpeg, difference, heat_png, summary_of

FURTHER_FRAMES = 8
MOST_UNKNOWN_PRODUCTS = 8


class Defects(Tracker):
    """A flagged part is an episode, open until the next part. In video, a run of flagged frames is one."""

    current: Episode | None = None
    since: int = 0
    """The time of the first flagged frame in the latest run."""

    def may_show(self, rule: EpisodeRule, seen: Inspection) -> bool:
        """Whether a scored frame needs a heat map. A video episode shows only its worst frame's."""
        peak = self.current.peak if self.current and not rule.each_alone else None
        return seen.verdict >= Verdict.REVIEW and (peak is None or seen.score > peak)

    def feed(self, rule: EpisodeRule, loaded: LoadedModel, seen: Inspection) -> list[Episode]:
        """Takes a scored frame. Returns the episodes that it has opened, changed or closed."""
        video, time = not rule.each_alone, seen.frame.time
        is_same_part = seen.repeat and self.current and self.current.part == seen.frame.part
        is_same_run = video and self.current and mode_of(self.current.mode) == mode_of(seen.frame.mode)
        changed = [] if is_same_run or is_same_part else self.close()
        self.since = self.since if self.flagged else time
        for stretch in self.advance(
            rule, np.array([seen.verdict], np.uint8), is_open=self.current is not None
        ):
            self.current = episode = self.current or Episode(
                verdict="review",
                started=self.since if video else time,
                ended=time,
                raised=time,
                steps=-stretch.start,
                limits=loaded.limits[seen.mode],
                model=loaded.model.version,
                part=seen.frame.part,
                mode=seen.frame.mode,
            )
            if stretch.alarmed is not None and episode.verdict != "anomaly":
                episode.verdict, episode.alarmed = "anomaly", time
            if seen.verdict >= Verdict.REVIEW:
                episode.steps, episode.ended = episode.steps + 1, max(episode.ended, time)
                _illustrate(episode, seen, video)
                changed.append(episode)
            if stretch.closes:
                changed += self.close()
        return changed

    def close(self) -> list[Episode]:
        if self.current is None:
            return []
        episode, self.current = self.current, None
        episode.open = False
        return [episode]


class CameraFaults(Struct):
    """An episode for each kind of fault, which lasts until the frames have been free of it for a while."""

    open: dict[CameraFault, Episode] = {}
    free_for: dict[CameraFault, int] = {}

    def feed(self, rule: EpisodeRule, loaded: LoadedModel | None, seen: Inspection) -> list[Episode]:
        changed, times = [], np.array([seen.frame.time])
        for fault in dict.fromkeys(filter(None, [seen.fault, *self.open])):
            before = OpenFault(self.open.pop(fault), self.free_for[fault]) if fault in self.open else None
            active = np.array([fault == seen.fault])
            after, episodes = follow_fault(
                before, active, ~active, times, rule.clear_after, lambda _: _fault_episode(loaded, seen)
            )
            if after:
                self.open[fault], self.free_for[fault] = after.episode, after.clear
            changed += episodes
        return changed


class UnknownProducts(Struct):
    """An episode for each product that the model does not know, since a label on it teaches that product."""

    open: list[OpenFault] = []

    def feed(self, seen: Inspection) -> list[Episode]:
        product = mode_of(seen.frame.mode) if seen.reason == Reason.UNKNOWN_MODE else None
        before: dict[float | None, OpenFault | None] = {
            mode_of(each.episode.mode): each for each in self.open
        }
        if product is not None and len(before) < MOST_UNKNOWN_PRODUCTS:
            before.setdefault(product, None)
        self.open, changed = [], []
        for key, held in before.items():
            active, times = np.array([key == product]), np.array([seen.frame.time])
            # Only known products end it, or a serial number given as `mode` would open one a part.
            is_known = np.array([seen.view is not None])
            after, episodes = follow_fault(
                held, active, is_known, times, STEPS_TO_CLEAR, lambda _: _product_episode(seen)
            )
            self.open += filter(None, [after])
            changed += episodes
        return changed

    def close_known(self, model: Model) -> list[Episode]:
        for episode in (each.episode for each in self.open):
            episode.open = model.view_for(Frame(b"", mode=episode.mode)) is None
        closed = [each.episode for each in self.open if not each.episode.open]
        self.open = [each for each in self.open if each.episode.open]
        return closed


def _product_episode(seen: Inspection) -> Episode:
    assert seen.pixels is not None
    episode = unknown_mode_episode(seen.frame.mode or "", seen.frame.time)
    episode.part, episode.mode = seen.frame.part, seen.frame.mode
    episode.pictures = {"frame": as_jpeg(seen.pixels)}
    return episode


def _illustrate(episode: Episode, seen: Inspection, video: bool) -> None:
    assert seen.pixels is not None and seen.view is not None
    normal = seen.view.normal.tobytes()
    if episode.peak is None:
        episode.pictures["normal"] = normal
    if episode.peak is None or seen.score > episode.peak:
        heat = difference(seen.pixels, normal) if seen.heat is None else seen.heat
        episode.peak, episode.summary = seen.score, summary_of(heat)
        if seen.frame.mode:
            episode.summary += f" ({seen.frame.mode})"
        episode.pictures |= {"frame": as_jpeg(seen.pixels), "heat": heat_png(heat)}
        episode.pictures["original"] = seen.frame.body
    # The 2nd, 4th, 8th frame and so on: a few that span the episode, however long it gets.
    number = episode.steps.bit_length()
    if video and episode.steps.bit_count() == 1 and 2 <= number <= FURTHER_FRAMES + 1:
        episode.pictures[f"frame-{number}"] = as_jpeg(seen.pixels)


def _fault_episode(loaded: LoadedModel | None, seen: Inspection) -> Episode:
    pictures = {"normal": seen.view.normal.tobytes()} if seen.view else {}
    if seen.pixels is not None:
        pictures["frame"] = as_jpeg(seen.pixels)
    return Episode(
        kind="instrument",
        verdict="unknown",
        started=seen.frame.time,
        ended=seen.frame.time,
        raised=seen.frame.time,
        summary=f"Camera fault: the frame is {seen.fault}",
        model=loaded.model.version if loaded else "",
        part=seen.frame.part,
        pictures=pictures,
    )
