"""Scores late rows in a second pipeline, so that they cannot touch a live episode, or what has adapted."""

from copy import deepcopy
from typing import TYPE_CHECKING

from offnominal_agent.core.samples import ABSENT, MINUTE, SECOND, Flag, Samples
from offnominal_agent.core.timeline import NEVER, slack_for
from offnominal_agent.kinds.sensors.outcome import SensorOutcome, joined
from offnominal_agent.kinds.sensors.state import PipelineState

if TYPE_CHECKING:
    from offnominal_agent.kinds.sensors.pipeline import SensorPipeline

_UNDER_WAY = 10 * SECOND


def longest_gap(live: "SensorPipeline") -> int:
    """Late rows that are further apart share no episode."""
    return max(10 * MINUTE, live.loaded.model.layout.silence if live.loaded else 0)


def score(live: "SensorPipeline") -> SensorOutcome:
    """The rows that wait. A sensor that failed among them is no news, so only the machine gets episodes."""
    outcome = joined([_score_run(live, run) for run in live.state.late_rows.take_runs(longest_gap(live))])
    outcome.episodes = [episode for episode in outcome.episodes if episode.kind == "machine"]
    for episode in outcome.episodes:
        episode.late = True
    return outcome


def _score_run(live: "SensorPipeline", run: Samples) -> SensorOutcome:
    before, rows = live.state.late, live.state.late_rows
    goes_on = -slack_for(live.period) <= run.times[0] - rows.scored_to <= longest_gap(live)
    state = before if before and goes_on else PipelineState(words=live.state.words)
    pipeline = live.kind.pipeline(state, explains=live.explains)
    pipeline.use(live.loaded)
    pipeline.suspension = live.suspension
    if state is not before:
        # A season, or a level that a person has accepted, is no fault in late rows either.
        state.adaptation = deepcopy(live.state.adaptation)
        pipeline.restate(_unchanged(live, run), int(run.times[0]))
    is_stray = not goes_on and len(run) == 1 and run.received[0] - rows.scored_at < _UNDER_WAY
    if not is_stray:
        live.state.late, rows.scored_to, rows.scored_at = state, int(run.times[-1]), int(run.received.max())
    return pipeline.score_rows(run)


def _unchanged(live: "SensorPipeline", run: Samples) -> dict[str, float]:
    """The held values that already stood when the run began. A buffer has only what changed."""
    timeline, start, held = live.state.timeline, run.times[0], live.held
    # A Sparkplug birth restates them, so their times say nothing.
    is_restated = run.flags[0] & Flag.REPORT_BY_EXCEPTION
    is_buffered = (run.columns(tuple(held)) != ABSENT).any(axis=0)
    return {
        name: value
        for (name, value), has_rows in zip(held.items(), is_buffered, strict=True)
        if NEVER < timeline.newest_time(name) <= start or (is_restated and not has_rows)
    }
