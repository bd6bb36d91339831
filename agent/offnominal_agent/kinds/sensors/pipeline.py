"""From samples to verdicts and episodes.

Repeats are dropped, a backlog with no times is dated, and the rest are placed on the monitor's clock. The
live ones become steps, which are scored and followed by episodes. The late ones are scored apart.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from offnominal_agent.core.adaptation import answering
from offnominal_agent.core.adaptation.judge import Adaptation
from offnominal_agent.core.episodes.episode import LEAD_STEPS, Episode
from offnominal_agent.core.excuses import excuse
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.placing import place
from offnominal_agent.core.run_lengths import any_in_row, any_true
from offnominal_agent.core.samples import ABSENT, NO_SAMPLE, SECOND, Flag, Samples, join
from offnominal_agent.core.score_buffer import ScoreBuffer
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.step_scorer import StepScorer
from offnominal_agent.core.steps import Stepper, Steps
from offnominal_agent.core.summaries import HourSums
from offnominal_agent.errors import describe_error
from offnominal_agent.kinds.kind import Outcome, Pipeline
from offnominal_agent.kinds.sensors import Sensors, late
from offnominal_agent.kinds.sensors.outcome import SensorOutcome, joined, withhold_normal, without_model
from offnominal_agent.kinds.sensors.state import PipelineState
from offnominal_detectors.contract import Array

_BY_RECEIPT = int(Flag.UNTIMED | Flag.TICK)
_WINDOW_VALUES = 2**23
_REMEMBERED_WORDS = 256


class SensorPipeline(Pipeline[Samples]):
    kind: Sensors

    def __init__(self, kind: Sensors, state: PipelineState | None, explains: bool) -> None:
        super().__init__(kind, explains)
        self.state = state or PipelineState()
        self._stepper: Stepper | None = None
        self.adapts = True
        """Otherwise each step is judged against the fitted reference alone."""
        self.shows_changes = True
        """Whether an open change lifts the steps' scores and verdicts."""
        self.hour: HourSums | None = None
        """If given, each outcome has the hourly means of the scored steps."""

    def use(self, loaded: LoadedModel | None) -> list[Episode]:
        super().use(loaded)
        self._stepper = None
        state = self.state
        closed = state.fixed_limits.keep_only(self.monitor.alarm_when)
        if loaded is None:
            return closed
        layout = loaded.model.layout
        shape = repr((layout.channels, layout.counters, self.monitor.operation, bool(layout.sample_rate)))
        shape += repr((layout.conditions, layout.lags)) if layout.conditions else ""
        shape += repr(layout.angles) + repr(layout.turning) if layout.angles else ""
        if shape != state.shape:
            closed += state.machine.close() + state.faults.close() + state.new_conditions.close()
            state.steps, state.tail = None, ScoreBuffer.empty(layout.width)
        if state.adaptation and (shape != state.shape or not loaded.model.drift):
            closed += state.adaptation.close()
            state.adaptation = None
        state.shape, state.adaptation = shape, Adaptation.carried_to(loaded, state.adaptation)
        self._stepper = self.kind.stepper(layout, state.steps)
        state.steps = self._stepper.state
        return closed

    @property
    def open_episodes(self) -> list[Episode]:
        state = self.state
        holders = (*state.machine.open, *state.faults.held.values(), state.new_conditions.held)
        episodes = state.fixed_limits.open_episodes + [each.episode for each in holders if each]
        return episodes + state.adaptation.open_episodes if state.adaptation else episodes

    @property
    def widening(self) -> float:
        """By how much a score's excess over the typical one is divided."""
        adaptation, loaded = self.state.adaptation, self.loaded
        if not (adaptation and loaded and loaded.model.drift):
            return 1.0
        return min(adaptation.widening.factor(loaded.model.drift.alarming_days), loaded.most_widening)

    @property
    def awaited(self) -> set[int]:
        state = self.state
        return (
            answering.awaited(state.adaptation, state.machine) if state.adaptation and self.loaded else set()
        )

    def answer(self, labels: Mapping[int, str | None]) -> list[Episode]:
        state = self.state
        if not (self.loaded and state.adaptation and state.tail) or self.suspension:
            return []
        answering.link(state.adaptation, self.open_episodes)
        scorer = StepScorer(self.loaded, state.tail)
        return answering.Answering(state.adaptation, state.machine, scorer, self.rule).apply(labels)

    def batches(self, history: Iterable[Samples]) -> Iterator[Samples]:
        """The last is a tick, which closes the grid's last step."""
        end = None
        for chunk in history:
            for batch in chunk.batches():
                end = int(batch.times[-1]) + 1
                yield batch
        if end is not None:
            yield marker(end, end, Flag.TICK)

    @property
    def unheard(self) -> list[str]:
        return self._stepper.unheard if self._stepper else []

    @property
    def held(self) -> dict[str, float]:
        """The latest value of each field that has one."""
        if not self._stepper:
            return {}
        pairs = zip(self._stepper.columns, self._stepper.state.aligner.values.tolist(), strict=True)
        return {name: value for name, value in pairs if not math.isnan(value)}

    def restate(self, values: Mapping[str, float], time: int) -> list[Episode]:
        """Takes them as the latest values, though not as samples."""
        rows = Samples.of(list(values), np.array([time]), np.array(list(values.values())), Flag.RETAINED)
        return self.score_rows(rows).episodes if values else []

    @property
    def _switches(self) -> tuple[str, ...]:
        """The fields whose value stands for as long as nothing else is said."""
        limited = (limit.channel for limit in self.monitor.alarm_when)
        return tuple(dict.fromkeys((*self.monitor.operation, *limited)))

    @property
    def _channels(self) -> tuple[str, ...]:
        return self.loaded.model.layout.channels if self.loaded else ()

    def expire(self, received: int) -> None:
        """Values may have changed unheard until now, so none is held any longer."""
        state = self.state
        state.timeline.resumed = received
        state.backlog.interrupt()
        state.fixed_limits.expire()
        if state.steps:
            state.steps.aligner.expire(received + state.timeline.lead)

    def feed(self, batch: Samples) -> SensorOutcome:
        state = self.state
        repeated = state.dedup.repeats(batch)
        if batch.words:
            state.words = dict(list((state.words | batch.words).items())[-_REMEMBERED_WORDS:])
        heard_again = []
        if any_true(repeated):
            heard_again, batch = self._hear_again(batch.take(repeated)), batch.take(~repeated)
        outcome = self._feed_new(batch)
        outcome.repeated = repeated
        outcome.episodes += heard_again
        return outcome

    def _hear_again(self, repeats: Samples) -> list[Episode]:
        """A repeat is no sample, but it shows that a value which is unheard or long held has not changed."""
        timeline, fading = self.state.timeline, self._stepper.fading if self._stepper else []
        if not (names := tuple(dict.fromkeys((*self.unheard, *fading)))):
            return []
        flags = np.full(len(repeats), Flag.RETAINED, np.uint8)
        rows = replace(repeats, channels=names, values=repeats.columns(names), flags=flags)
        rows = rows.take((rows.values != ABSENT).any(axis=1) & (rows.times <= timeline.clock))
        return self.score_rows(place(timeline, rows, self.period, is_continuous=True).live).episodes

    def flush(self, now: int, *, in_any_case: bool = False) -> SensorOutcome | None:
        """Takes the rows that have waited long enough for others to follow."""
        state = self.state
        rows = None if state.backlog.is_draining(now) and not in_any_case else state.backlog.release()
        if rows is None and state.reorder.waiting and (in_any_case or state.reorder.is_due(now)):
            rows = state.reorder.release(state.timeline.channels)
        if rows is None and not (state.late_rows.newest or state.late_rows.are_due(now, self._channels)):
            return None
        outcome = self._feed_dated(_NO_ROWS if rows is None else rows, now)
        outcome.repeated = np.zeros(0, bool)
        return outcome

    @property
    def period(self) -> int:
        return self.loaded.model.layout.period if self.loaded else SECOND

    def _feed_new(self, rows: Samples) -> SensorOutcome:
        state, layout = self.state, self.loaded.model.layout if self.loaded else None
        now = int(rows.received[-1]) if len(rows) else state.timeline.heard
        may_have_queued = not state.timeline.has_times and len(rows) and (rows.flags & _BY_RECEIPT).all()
        if may_have_queued and layout and layout.rule != "rows":
            rows = state.backlog.feed(layout, rows)
        elif (undecided := state.backlog.release()) is not None:
            rows = join([undecided, rows])
        if self.kind.is_continuous and not may_have_queued:
            width = len(self._channels) or max(len(state.timeline.channels), len(rows.channels))
            if state.reorder.keeps(rows, width):
                rows = (
                    state.reorder.release(state.timeline.channels) if state.reorder.is_due(now) else _NO_ROWS
                )
        return self._feed_dated(rows, now)

    def _feed_dated(self, rows: Samples, now: int) -> SensorOutcome:
        state = self.state
        placed = place(state.timeline, rows, self.period, is_continuous=self.kind.is_continuous)
        outcome = self.score_rows(placed.live)
        outcome.accepted, outcome.live, outcome.future = placed.recorded, placed.live, placed.future
        if placed.late is not None:
            outcome.late = len(placed.late) - (0 if self.kind.is_continuous else placed.future)
            state.late_rows.add(placed.late, self._switches)
        # A line may be waiting for a part's verdict.
        if state.late_rows.are_due(now, self._channels) or (
            placed.late is not None and not self.kind.is_continuous
        ):
            outcome.late_steps = late.score(self)
        elif state.late and now - state.late_rows.scored_at > late.longest_gap(self):
            state.late = None
        if state.late_rows.newest:
            # The buffer is through, and no live row has said otherwise.
            newest, timeline = state.late_rows.take_newest(now).items(), state.timeline
            values = {
                name: value
                for name, (at, value) in newest
                if timeline.newest_time(name) < at <= timeline.clock
            }
            outcome.episodes += self.restate(values, timeline.clock)
        return outcome

    def score_rows(self, rows: Samples) -> SensorOutcome:
        """For rows that are in order, on one clock."""
        if self._stepper is None:
            is_step = (rows.values != ABSENT).any(axis=1) & (rows.flags & NO_SAMPLE == 0)
            outcome = without_model(rows.times[is_step])
        else:
            made = map(self._stepper.feed, self._stepper.pieces(rows))
            outcome = joined([outcome for steps in made for outcome in self.score_in_batches(steps)])
        if self.monitor.alarm_when:
            episodes, breached = self.state.fixed_limits.feed(self.monitor, rows, outcome.times)
            outcome.episodes += episodes
            outcome.verdicts = np.where(
                breached & (outcome.verdicts > 0), np.uint8(Verdict.ANOMALY), outcome.verdicts
            )
        return outcome

    def score_in_batches(self, steps: Steps) -> Iterator[SensorOutcome]:
        """Scoring may copy the window of every step, which bounds how many it takes at once."""
        assert self.loaded is not None
        model = self.loaded.model
        return map(self.score, steps.batches(max(_WINDOW_VALUES // (model.window * model.layout.width), 1)))

    def score(self, steps: Steps) -> SensorOutcome:
        """The later half of `feed`, for steps that are already made."""
        state, loaded = self.state, self.loaded
        assert loaded is not None and state.tail is not None
        model, adaptation, first = loaded.model, state.adaptation if self.adapts else None, len(state.tail)
        buffer = state.tail.followed_by(steps, with_ages=model.least_age < model.window)
        scorer = StepScorer(loaded, buffer)
        reasons = scorer.unscorable(steps)
        outcome = SensorOutcome(steps.times, buffer.scores[first:], buffer.verdicts[first:], reasons)
        if adaptation and adaptation.answers.out:
            outcome.episodes += adaptation.leave_out(scorer, first + (reasons == 0).nonzero()[0])
            outcome.reasons = reasons = scorer.unscorable(steps)
        scored = first + (reasons == 0).nonzero()[0]
        if self.hour is not None and len(scored):
            outcome.hours = self.hour.add(scorer, scored)
        try:
            if self.suspension:
                raise TimeoutError(self.suspension)
            self._judge(scorer, scored, adaptation, outcome)
        except Exception as error:  # A plug-in may raise anything, and the stream must go on.
            scorer.failures.insert(0, describe_error(error))
            reasons[(reasons == 0) & (outcome.verdicts == 0)] = Reason.DETECTOR_FAILED
        if steps.awaited is not None:
            withhold_normal(outcome, buffer, any_in_row(steps.awaited))
        if self.explains:
            outcome.episodes += state.machine.feed(self.rule, scorer, first)
            if adaptation and adaptation.changes.open:
                answering.link(adaptation, outcome.episodes)
        outcome.episodes += state.faults.feed(model.layout, buffer, steps.faults, reasons, state.words)
        if (run_when := self.monitor.run_when) and run_when.channel not in model.layout.channels:
            outcome.episodes += state.faults.follow_run_condition(run_when.channel, steps)
        if loaded.conditions:
            outcome.episodes += state.new_conditions.feed(scorer, reasons)
        outcome.failure = scorer.failures[0] if scorer.failures else None
        state.tail = buffer.last(model.window + LEAD_STEPS + self.rule.delay)
        return outcome

    def _judge(self, scorer: StepScorer, at: Array, adaptation: Adaptation | None, outcome: Outcome) -> None:
        flagged = excuse(scorer, scorer.score(at))
        if not (adaptation and len(at)):
            return
        held = [channel for each in self.state.machine.open if each.is_held for channel in each.owned]
        episodes, floors = adaptation.judge(scorer, at, flagged, held)
        outcome.episodes += episodes
        if floors is not None and self.shows_changes:
            # Only what goes out is lifted. Episodes of the machine follow the steps' own verdicts.
            rows = at - (len(scorer.buffer) - len(outcome.times))
            outcome.scores, outcome.verdicts = outcome.scores.copy(), outcome.verdicts.copy()
            outcome.scores[rows], outcome.verdicts[rows] = scorer.lifted(at, floors)


def marker(time: int, received: int, flag: Flag) -> Samples:
    """A row with no values: a TICK or a BREAK."""
    return Samples((), np.array([time]), np.array([received]), np.zeros((1, 0)), np.array([flag], np.uint8))


_NO_ROWS = marker(0, 0, Flag.TICK).take(slice(0))
