"""Groups a camera's frames into episodes: of what it looks at, and of the camera itself."""

from msgspec import Struct

from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.frame import CameraFault
from offnominal_agent.core.limits import Verdict
from offnominal_agent.kinds.frames.inspection import FrameJudge, Inspection
from offnominal_agent.kinds.frames.pictures import as_jpeg, heat_png, summary_of

FURTHER_FRAMES = 8


class Defects(Struct):
    """A flagged part is an episode, open until the next part. In video, a run of flagged frames is one."""

    current: Episode | None = None
    since: int = 0
    """The time of the first flagged frame in the latest run."""
    flagged: int = 0
    alarming: int = 0
    quiet: int = 0

    def may_show(self, monitor: Monitor, seen: Inspection) -> bool:
        """Whether a scored frame needs a heat map. A video episode shows only its worst frame's."""
        peak = self.current.peak if self.current and monitor.feed == "video" else None
        return seen.verdict >= Verdict.REVIEW and (peak is None or seen.score > peak)

    def feed(self, monitor: Monitor, judge: FrameJudge, seen: Inspection) -> list[Episode]:
        """Takes a scored frame. Returns the episodes that it has opened, changed or closed."""
        video, closed = monitor.feed == "video", []
        if not video and not (seen.repeat and self.current and self.current.part == seen.frame.part):
            closed = self.close()
        self._count(seen)
        if seen.verdict == Verdict.NORMAL:
            return closed + (self.close() if self.quiet >= monitor.steps_to_close else [])
        if self.current is None:
            if self.flagged < monitor.steps_to_open:
                return closed
            self.current = Episode(
                verdict="review",
                started=self.since if video else seen.frame.time,
                ended=seen.frame.time,
                steps=self.flagged - 1 if video else 0,
                limits=judge.limits,
                model=judge.model.version,
                part=seen.frame.part,
            )
        _extend(self.current, seen)
        if self.alarming >= monitor.steps_to_open:
            self.current.verdict = "anomaly"
        _illustrate(self.current, judge, seen, video)
        return [*closed, self.current]

    def close(self) -> list[Episode]:
        if self.current is None:
            return []
        episode, self.current = self.current, None
        episode.open = False
        return [episode]

    def _count(self, seen: Inspection) -> None:
        if not self.flagged:
            self.since = seen.frame.time
        self.flagged = self.flagged + 1 if seen.verdict >= Verdict.REVIEW else 0
        self.alarming = self.alarming + 1 if seen.verdict == Verdict.ANOMALY else 0
        self.quiet = self.quiet + 1 if seen.verdict == Verdict.NORMAL else 0


class CameraFaults(Struct):
    """An episode for each kind of fault, which lasts until the frames have been free of it for a while."""

    open: dict[CameraFault, Episode] = {}
    free_for: dict[CameraFault, int] = {}

    def feed(self, monitor: Monitor, judge: FrameJudge | None, seen: Inspection) -> list[Episode]:
        changed = []
        if seen.fault:
            if seen.fault not in self.open:
                self.open[seen.fault] = _fault_episode(judge, seen)
            _extend(self.open[seen.fault], seen)
            changed.append(self.open[seen.fault])
        for fault in list(self.open):
            self.free_for[fault] = 0 if fault == seen.fault else self.free_for[fault] + 1
            if self.free_for[fault] >= monitor.steps_to_close:
                self.open[fault].open = False
                changed.append(self.open.pop(fault))
        return changed


def _extend(episode: Episode, seen: Inspection) -> None:
    episode.steps += 1
    episode.ended = max(episode.ended, seen.frame.time)


def _illustrate(episode: Episode, judge: FrameJudge, seen: Inspection, video: bool) -> None:
    assert seen.pixels is not None
    if episode.peak is None:
        episode.pictures["normal"] = judge.view.normal.tobytes()
    if episode.peak is None or seen.score > episode.peak:
        heat = judge.heat(seen)
        episode.peak, episode.summary = seen.score, summary_of(heat)
        episode.pictures |= {"frame": as_jpeg(seen.pixels), "heat": heat_png(heat)}
        episode.pictures["original"] = seen.frame.body
    # The 2nd, 4th, 8th frame and so on: a few that span the episode, however long it gets.
    number = episode.steps.bit_length()
    if video and episode.steps.bit_count() == 1 and 2 <= number <= FURTHER_FRAMES + 1:
        episode.pictures[f"frame-{number}"] = as_jpeg(seen.pixels)


def _fault_episode(judge: FrameJudge | None, seen: Inspection) -> Episode:
    pictures = {"normal": judge.view.normal.tobytes()} if judge else {}
    if seen.pixels is not None:
        pictures["frame"] = as_jpeg(seen.pixels)
    return Episode(
        kind="instrument",
        verdict="unknown",
        started=seen.frame.time,
        ended=seen.frame.time,
        summary=f"Camera fault: the frame is {seen.fault}",
        model=judge.model.version if judge else "",
        part=seen.frame.part,
        pictures=pictures,
    )
