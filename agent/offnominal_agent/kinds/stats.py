"""A live monitor's counts, latest verdict and unsaved episodes, and the state that follows from them."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec import Struct, field

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.limits import REASON_NAMES, VERDICT_NAMES, Limits, Reason
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import MINUTE, SECOND
from offnominal_agent.core.timestamps import iso, iso_seconds
from offnominal_agent.kinds.kind import Kind, Outcome
from offnominal_agent.queries.status import Lead, MonitorStatus, Tally
from offnominal_agent.sinks.mqtt.outbox import Outbox, publication
from offnominal_agent.sinks.notify.episodes import announce
from offnominal_agent.store import episodes, trend
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Floats

_DETAILS = {
    "warming_up": "filling its window, after a start or a gap in the data",
    "machine_off": "the run condition does not hold",
    "settling": "the machine has just started, or changed its mode",
    "unknown_mode": "the model has no baseline for this mode",
    "bad_input": "too few channels have a usable value",
    "waiting": "some values have not been heard since the agent or the broker was away",
    "unknown_conditions": "its conditions are outside those that the model's history held",
}
_FIXED_LIMIT_OUTRANKS = (
    *("no_model", "model_refused", "detector_failed"),
    *("waiting", "warming_up", "settling", "unknown_mode", "unknown_conditions"),
)
"""The states in which the model cannot judge, though the readings are sound."""
log = logging.getLogger(__name__)


class SavedStats(Struct, kw_only=True):
    """The part that is in a checkpoint."""

    tally: Tally = field(default_factory=Tally)
    last_sample: int | None = None
    """When something new last came, by this box's clock."""
    skew: int | None = None
    """How far the source's clock was then ahead."""
    last_step: int | None = None
    score: float | None = None
    reason: int = Reason.WARMING_UP
    assets: list[str] = []
    leads: dict[str, Lead] = {}


class MonitorStats:
    def __init__(self, kind: Kind, config: Config, outbox: Outbox, name: str, saved: SavedStats) -> None:
        self.name, self.saved, self._outbox = name, saved, outbox
        self.unsaved = False
        self.model_problem: str | None = None
        self.failure: str | None = None
        self._config, self._monitor = config, kind.monitor
        self._publishes_verdicts, self._verdict_qos = kind.publishes_verdicts, int(kind.is_awaited)
        self._judges_parts = kind.episode_rule(SECOND).each_alone
        self._episodes: dict[int, Episode] = {}
        self._saved_verdicts: dict[int, str] = {}
        """Of the open episodes, by id."""
        self._scores: list[Floats] = []
        self._peaks: dict[int, float] = {}

    def refuse(self, counts: Mapping[str, int], examples: Mapping[str, str]) -> None:
        tally = self.saved.tally
        for reason, count in counts.items():
            tally.refused[reason] = tally.refused.get(reason, 0) + count
        for reason, example in examples.items():
            tally.examples[reason] = example
            log.warning("%s: refused a message (%s): %s", self.name, reason, example)
        self.unsaved = True

    def record(self, outcome: Outcome, received: int, **about: str | None) -> None:
        """Takes at least one step. `about` goes into each verdict that is published."""
        saved, scores, reasons = self.saved, outcome.scores, outcome.reasons
        self.count(outcome, **about)
        saved.last_step, saved.reason = received, int(reasons[-1])
        saved.score = None if saved.reason else float(scores[-1])
        self._scores.append(scores)
        if outcome.failure and outcome.failure != self.failure:
            log.error("%s: the detector failed: %s", self.name, outcome.failure)
        # Input that never reached the detector does not show that it works again.
        if outcome.failure or reasons[-1] != Reason.BAD_INPUT:
            self.failure = outcome.failure

    def count(self, outcome: Outcome, **about: object) -> None:
        """As `record`, for steps that say nothing of the machine as it is now."""
        for verdict, count in zip(VERDICT_NAMES, np.bincount(outcome.verdicts).tolist(), strict=False):
            self.saved.tally.verdicts[verdict] += count
        self.unsaved = True
        if self._publishes_verdicts:
            self._publish_verdicts(outcome, about)
        self.note(outcome.episodes)

    def _publish_verdicts(self, outcome: Outcome, about: dict[str, object]) -> None:
        columns = (outcome.times, outcome.scores, outcome.verdicts, outcome.reasons)
        for time, score, verdict, reason in zip(*(column.tolist() for column in columns), strict=True):
            body = {"time": iso(time), "score": score, "verdict": VERDICT_NAMES[verdict]}
            body |= {"reason": REASON_NAMES[reason] or None} | about
            self._publish("verdict", body, qos=self._verdict_qos, of_part=self._judges_parts)

    def note(self, changed: Iterable[Episode]) -> None:
        for episode in changed:
            self._episodes[id(episode)] = episode
            self._outbox.urgent |= episode.verdict != self._saved_verdicts.get(episode.id)
            self.unsaved = True

    def save(self, database: Database, shelved: bool) -> None:
        """Call it inside a transaction, before saving any state that holds an open episode."""
        for episode in self._episodes.values():
            news, reached = episodes.save(database, self.name, episode)
            for verdict in reached:
                self.saved.tally.episodes[verdict] += 1
            if news:
                self._publish("episode", news | {"shelved": shelved})
            if news and self._config.notify:
                self._announce(database, episode, episode.verdict in reached, shelved)
            if "anomaly" in reached and not episode.late:
                self.saved.leads["alarm"] = _lead_of(episode)
            self._saved_verdicts[episode.id] = episode.verdict
            if not episode.stands:
                del self._saved_verdicts[episode.id]
        self._save_trend(database)
        self._episodes, self._scores = {}, []
        self.unsaved = False

    def _announce(self, database: Database, episode: Episode, is_new: bool, shelved: bool) -> None:
        is_part = self._judges_parts and episode.kind == "machine"
        announce(
            database,
            self._config.notify,
            self.name,
            episode.id,
            is_new=is_new,
            once_as="late" if episode.late else "part" if is_part else None,
            shelved=shelved,
        )

    def _follow_lead(self, event: str, causes: Sequence[Episode]) -> None:
        """An alert is known by its labels, so the channel changes only once no open episode has it."""
        lead, channels = self.saved.leads.get(event), {each.channel for one in causes for each in one.drivers}
        if causes and (lead is None or (channels and lead.channel not in channels)):
            self.saved.leads[event] = _lead_of(causes[-1])

    def status(
        self, model: Model | None, limits: Limits | None, open_episodes: Sequence[Episode], stale_after: int
    ) -> MonitorStatus:
        faults = [episode for episode in open_episodes if episode.kind == "instrument"]
        changes = [episode for episode in open_episodes if episode.kind == "change"]
        if open_episodes:
            self._follow_lead("alarm", [episode for episode in open_episodes if episode.verdict == "anomaly"])
            self._follow_lead("change", changes)
        unknown = self._unknown_because(model, stale_after)
        state, detail = unknown or _state_of(open_episodes)
        if state in _FIXED_LIMIT_OUTRANKS and self._is_fresh(stale_after):
            state, detail = _with_fixed_limits(state, detail, open_episodes)
        if state == "bad_input" and faults:
            detail = _summaries(faults)
        minute = now() // MINUTE
        recent = [peak for when, peak in self._peaks.items() if when >= minute - 1]
        is_scoring = unknown is None
        return MonitorStatus(
            name=self.name,
            state=state,
            detail=detail,
            problem=self.model_problem
            or (self.failure and f"{self.name}: the detector failed: {self.failure}"),
            tally=self.saved.tally,
            score=self.saved.score if is_scoring else None,
            peak=max(recent, default=self.saved.score) if is_scoring else None,
            limits=limits,
            last_sample=self.saved.last_sample,
            stale_after=stale_after,
            was_off=self.saved.reason == Reason.MACHINE_OFF,
            skew=None if self.saved.skew is None else round(self.saved.skew / SECOND, 1),
            model=model.version if model else None,
            model_created=model.created if model else None,
            open=dict(Counter(episode.verdict for episode in open_episodes)) if open_episodes else {},
            faulty_channels=[driver.channel for episode in faults for driver in episode.drivers],
            changes=[episode.summary for episode in changes],
            departures=_departures(changes),
            leads=self.saved.leads,
        )

    def _is_fresh(self, stale_after: int) -> bool:
        # A time that lies ahead shows that this box's clock was set back, and proves nothing recent.
        return self.saved.last_sample is not None and abs(now() - self.saved.last_sample) <= stale_after

    def _publish(self, leaf: str, body: object, **how: object) -> None:
        self._outbox.publications.append(publication(self._config, self.name, leaf, body, **how))

    def _unknown_because(self, model: Model | None, stale_after: int) -> tuple[str, str] | None:
        saved, time = self.saved, now()
        example = next(reversed(saved.tally.examples.values()), None)
        refusal = f". Last refused: {example}" if example else ""
        if model is None and self.model_problem:
            return "model_refused", self.model_problem
        if model is None:
            doing = "recording" if saved.last_sample else "nothing has arrived to record"
            return "no_model", f"{doing}. Fit a model with: offnominal-train fit {self.name}{refusal}"
        if saved.last_sample is None:
            source = "its stream" if self._monitor.has_stream else ", ".join(self._monitor.topics)
            return "waiting", f"nothing usable has come on {source}{refusal}"
        if not self._is_fresh(stale_after):
            return "stale", f"nothing new since {iso_seconds(saved.last_sample)}{refusal}"
        if saved.last_step is not None and abs(time - saved.last_step) > 2 * stale_after + SECOND:
            return "bad_input", "samples arrive, but are late or lack the model's channels"
        if saved.reason == Reason.DETECTOR_FAILED:
            return "detector_failed", self.failure or ""
        reason = "warming_up" if saved.reason == Reason.NO_MODEL else REASON_NAMES[saved.reason]
        return (reason, _DETAILS[reason]) if reason else None

    def _save_trend(self, database: Database) -> None:
        scores = np.concatenate([np.zeros(0), *self._scores])
        scores = scores[~np.isnan(scores)]
        if not len(scores) or self.saved.last_step is None:
            return
        peak, minute = float(scores.max()), now() // MINUTE
        trend.add(database, self.name, self.saved.last_step, peak, float(scores.sum()), len(scores))
        self._peaks = {when: value for when, value in self._peaks.items() if when >= minute - 1}
        self._peaks[minute] = max(self._peaks.get(minute, peak), peak)


def _state_of(open_episodes: Sequence[Episode]) -> tuple[str, str]:
    """The state follows episodes, not single steps, so that it has their delay and hysteresis."""
    for state in ("anomaly", "changed", "review", "degraded"):
        if causes := [episode for episode in open_episodes if _state_from(episode) == state]:
            return state, _summaries(causes)
    return "normal", ""


def _state_from(episode: Episode) -> str:
    if episode.verdict == "unknown":
        return "degraded"
    return "changed" if (episode.kind, episode.verdict) == ("change", "review") else episode.verdict


def _with_fixed_limits(state: str, detail: str, open_episodes: Sequence[Episode]) -> tuple[str, str]:
    """A fixed limit needs no model, so its alarm is the state. The detail still says what the model lacks."""
    alarms = [each for each in open_episodes if episodes.is_fixed_limit(each.kind, each.model, each.peak)]
    if not alarms:
        return state, detail
    return (
        "anomaly",
        f"{_summaries(alarms)}. Only fixed limits are watched ({state.replace('_', ' ')}): {detail}",
    )


def _lead_of(episode: Episode) -> Lead:
    return Lead(episode.drivers[0].channel if episode.drivers else "", now())


def _summaries(causes: Sequence[Episode]) -> str:
    return "; ".join(episode.summary for episode in causes[:5])


def _departures(changes: Sequence[Episode]) -> dict[str, float]:
    return {
        driver.channel: driver.actual - driver.expected
        for episode in changes
        for driver in episode.drivers
        if driver.actual is not None and driver.expected is not None
    }
