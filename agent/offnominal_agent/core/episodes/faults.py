"""Episodes that are not about the machine: a faulty sensor or camera, or a mode with no model."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from offnominal_agent.core.episodes.episode import LEAD_STEPS, Driver, Episode, Evidence
from offnominal_agent.core.episodes.tracker import EpisodeRule, Tracker
from offnominal_agent.core.limits import Codes, Reason, Verdict
from offnominal_agent.core.model import Layout
from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import Times
from offnominal_agent.core.score_buffer import ScoreBuffer
from offnominal_agent.core.sensor_health import STEPS_TO_FAULT, SensorFault
from offnominal_agent.core.steps import Steps
from offnominal_detectors.contract import Array

STEPS_TO_CLEAR = 30
_FAULT_TEXT = {
    SensorFault.MISSING: "has no value",
    SensorFault.OUT_OF_RANGE: "is out of range",
    SensorFault.STUCK: "is stuck",
}
_UNKNOWN_MODE = int(Reason.UNKNOWN_MODE)
_FLAT_POINTS = 200
_MODE, _RUN_CONDITION = -1, -2
"""The keys of an unknown mode, and of a silent run condition. A channel's key is its column."""


class OpenFault(Struct):
    episode: Episode
    clear: int = 0


def follow_fault(
    held: OpenFault | None,
    active: Array,
    sound: Array,
    times: Times,
    clear_after: int,
    begin: Callable[[int], Episode],
) -> tuple[OpenFault | None, list[Episode]]:
    """Takes one fault through a batch. Returns what is open after it, and the episodes that it changed.

    A step is `active` where the fault shows, and `sound` where it would have shown and does not.
    `begin` makes the episode that opens at a step.
    """
    verdicts = np.select([active, sound], [Verdict.REVIEW, Verdict.NORMAL]).astype(np.uint8)
    tracker, changed = Tracker(quiet=held.clear if held else 0), []
    for stretch in tracker.advance(EpisodeRule(1, clear_after), verdicts, is_open=held is not None):
        episode = held.episode if held else begin(stretch.start)
        episode.raised = episode.raised or int(times[stretch.start])
        hits = stretch.start + np.flatnonzero(active[stretch.start : stretch.stop])
        episode.steps += len(hits)
        episode.ended = int(times[hits].max(initial=episode.ended))
        episode.open = not stretch.closes
        held = OpenFault(episode, tracker.quiet) if episode.open else None
        changed += [episode] if len(hits) or stretch.closes else []
    return held, changed


class FaultEpisodes(Struct):
    held: dict[int, OpenFault] = {}

    def follow_run_condition(self, channel: str, steps: Steps) -> list[Episode]:
        if steps.lapsed is None and _RUN_CONDITION not in self.held:
            return []
        lapsed = np.zeros(len(steps.times), bool) if steps.lapsed is None else steps.lapsed

        def begin(step: int) -> Episode:
            time = int(steps.times[step])
            summary = f"{channel} said that the machine is off, and has not been heard since"
            drivers = [Driver(channel, 1.0)]
            return Episode(
                kind="instrument",
                verdict="unknown",
                started=time,
                ended=time,
                summary=summary,
                drivers=drivers,
            )

        before, is_sound = self.held.pop(_RUN_CONDITION, None), steps.reasons != Reason.BAD_INPUT
        after, episodes = follow_fault(before, lapsed, is_sound, steps.times, 1, begin)
        self.held |= {_RUN_CONDITION: after} if after else {}
        return episodes

    def feed(
        self,
        layout: Layout,
        buffer: ScoreBuffer,
        faults: Array | None,
        reasons: Codes,
        words: dict[float, str],
    ) -> list[Episode]:
        """The episodes that the steps at the end of the buffer have opened, changed or closed."""
        if faults is None and not self.held and not any_true(reasons == _UNKNOWN_MODE):
            return []
        first, channels = len(buffer) - len(reasons), layout.channels
        faults = np.zeros((len(reasons), len(channels)), np.uint8) if faults is None else faults
        # A stopped machine shows neither a stuck sensor nor a wrong mode, and is no proof of repair.
        running = np.isin(reasons, (Reason.MACHINE_OFF, Reason.SETTLING), invert=True)

        def begin(key: int, step: int) -> Episode:
            if key == _MODE:
                return _mode_episode(buffer, first + step, words)
            return _fault_episode(buffer, first + step, layout, key, SensorFault(faults[step, key]))

        changed, times = [], buffer.times[first:]
        for key in sorted(
            {_MODE, *self.held, *np.flatnonzero(faults.any(axis=0)).tolist()} - {_RUN_CONDITION}
        ):
            active = reasons == _UNKNOWN_MODE if key == _MODE else faults[:, key] > 0
            before = self.held.pop(key, None)
            after, episodes = follow_fault(
                before, active, running, times, STEPS_TO_CLEAR, partial(begin, key)
            )
            self.held |= {key: after} if after else {}
            changed += episodes
            for episode in episodes:
                if episode.summary.endswith(_FAULT_TEXT[SensorFault.STUCK]):
                    _draw_stuck(episode)
        return changed

    def close(self) -> list[Episode]:
        closed, self.held = [each.episode for each in self.held.values()], {}
        for episode in closed:
            episode.open = False
        return closed


def mode_name(mode: float, words: dict[float, str]) -> str:
    return words.get(mode, f"{mode:g}")


def _mode_episode(buffer: ScoreBuffer, step: int, words: dict[float, str]) -> Episode:
    return unknown_mode_episode(mode_name(float(buffer.modes[step]), words), int(buffer.times[step]))


def unknown_mode_episode(name: str, time: int) -> Episode:
    summary = f'unknown mode "{name}": the model has no baseline for it'
    return Episode(kind="mode", verdict="unknown", started=time, ended=time, summary=summary)


def lead_in(buffer: ScoreBuffer, step: int, channel: str, column: int) -> Evidence:
    """One channel, up to this step."""
    shown = slice(max(step - LEAD_STEPS, 0), step + 1)
    actual = buffer.values[shown, [column]]
    return Evidence(
        (channel,), buffer.times[shown], buffer.scores[shown], actual, np.full_like(actual, np.nan)
    )


def _fault_episode(
    buffer: ScoreBuffer, step: int, layout: Layout, column: int, fault: SensorFault
) -> Episode:
    """It starts when the sensor failed, which is some steps before that can be known."""
    time, channel = int(buffer.times[step]), layout.channels[column]
    steps = int(layout.stuck_after[column]) if fault == SensorFault.STUCK else STEPS_TO_FAULT - 1
    seen = min(steps, LEAD_STEPS, step)
    return Episode(
        kind="instrument",
        verdict="unknown",
        started=int(buffer.times[step - seen]) - (steps - seen) * layout.period,
        ended=time,
        summary=f"{channel} {_FAULT_TEXT[fault]}",
        drivers=[Driver(channel, 1.0)],
        evidence=lead_in(buffer, step, channel, column),
    )


def _draw_stuck(episode: Episode) -> None:
    """The steps hold no value for a sensor that is known to be stuck, so its flat line is drawn in."""
    if (old := episode.evidence) is None or not len(known := old.actual[~np.isnan(old.actual)]):
        return
    before = old.times < episode.started
    times = np.concatenate(
        [old.times[before], np.linspace(episode.started, episode.ended, _FLAT_POINTS).astype(np.int64)]
    )
    actual = np.vstack([old.actual[before], np.full((_FLAT_POINTS, 1), known[-1])])
    episode.evidence = Evidence(old.channels, times, np.full(len(times), np.nan), actual, actual * np.nan)
