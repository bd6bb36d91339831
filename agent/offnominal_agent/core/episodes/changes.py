"""Episodes of kind "change": channels that have left the fitted reference, and stay away.

A channel has changed when its level over days lies beyond the reference period's drift, or when the reference
goes on flagging it. Channels that change together share an episode. One that keeps growing gets an episode of
its own, which is an alarm until the growth stops.
"""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.adaptation.departures import Departures
from offnominal_agent.core.adaptation.standing import Standing
from offnominal_agent.core.adaptation.wear import GrowthSpan
from offnominal_agent.core.episodes.episode import DRIVERS, Driver, Episode, Evidence, rounded
from offnominal_agent.core.samples import DAY, HOUR
from offnominal_agent.core.scoring import LoadedModel

JOINS_WITHIN = DAY
"""A channel that drifts off so soon after another is taken to have the same cause."""
RESUMES_WITHIN = 7 * DAY
"""A change that comes back so soon is the same episode, or one near its limit would make many."""
_BY_ITS_LEVEL = 0.75
"""In least changes. A smaller departure is not why the reference flags the channel."""
STRAYS = "again and again"
"""In the summary of such a change, whose level and pace say little."""
_NEW_HIGH, _FALLEN = 1.02, 0.4
_PAST_A_PLATEAU = 1.2


class Growth(Struct):
    span: GrowthSpan
    highs: dict[int, float]
    hours: int
    """How many had ended at the last new high."""
    began: int

    def has_stopped(self, found: Departures, channels: dict[int, int], hours: int) -> bool:
        heights = {channel: found.height(channel, self.span) for channel in channels}
        for channel, height in heights.items():
            if height > _NEW_HIGH * self.highs.get(channel, 0):
                self.highs[channel], self.hours = height, hours
        has_fallen = all(height < _FALLEN * self.highs.get(channel, 0) for channel, height in heights.items())
        # A failing bearing eases off for hours at a time, so only the first day can show a passing fault.
        if has_fallen and hours - self.began <= 24:
            return True
        # One stray high can stand for longer than that, over a slow wear that goes on.
        rates = (
            found.per_day(at, since, is_wear=False) * found.level(at, since) for at, since in channels.items()
        )
        return hours - self.hours > self.span.patience and not (
            self.span.hours >= 24 and any(rate > 0 for rate in rates)
        )


class OpenChange(Struct):
    episode: Episode
    since: dict[int, int]
    """Its channels, each with the time at which it left the reference."""
    levels: dict[int, float] = {}
    """Their latest departures."""
    size: float = 0.0
    growth: Growth | None = None
    plateau: dict[int, float] = {}
    """The heights at which a wear stopped. It takes a new one to alarm again."""
    is_sudden: bool = False
    is_fault: bool = False
    alarm: int = 0
    """The id of the machine's episode that passed into it, whose label counts as its own."""

    def has_left_plateau(self, channel: int) -> bool:
        return abs(self.levels.get(channel, np.inf)) > _PAST_A_PLATEAU * self.plateau.get(channel, 0)

    def become_alarm(self, time: int) -> None:
        self.episode.verdict, self.episode.alarmed = "anomaly", self.episode.alarmed or time


class Changes(Struct):
    open: list[OpenChange] = []
    faded: list[OpenChange] = []

    @property
    def channels(self) -> list[int]:
        return [channel for change in self.open for channel in change.since]

    @property
    def severity(self) -> float | None:
        """The worst, as a share of the way from the review limit to the alarm limit. Over 1 for an alarm."""
        if not self.open:
            return None
        return max(
            (each.episode.verdict == "anomaly") + (1 + each.size) / (2 + each.size) for each in self.open
        )

    def review(
        self,
        loaded: LoadedModel,
        found: Departures,
        standing: Standing,
        passed_over: set[int],
        now: tuple[int, int],
    ) -> list[OpenChange]:
        """Takes the end of an hour, given as its time and its number. Returns what it has touched."""
        touched, (time, hour), known = list(self.open), now, set(self.channels)
        for change in touched:
            if staying := {at: since for at, since in change.since.items() if _stays(at, found, standing)}:
                change.since, change.episode.ended = staying, time
            else:
                self.close(change)
                self.faded += [change] if change.episode.alarmed is None else []
        self.faded = [each for each in self.faded if time - each.episode.ended < RESUMES_WITHIN]
        for channel in found.channels:
            if (
                channel in known
                or channel in passed_over
                or not _is_harmful(loaded, channel, found, standing)
            ):
                continue
            if found.is_beyond(channel):
                self._place(channel, found.began(channel), time, loaded, is_sudden=False)
            elif standing.begins[channel]:
                self._place(channel, int(standing.since[channel]), time, loaded, is_sudden=True)
        self._follow_growth(loaded, found, time, hour)
        for change in self.open:
            flipped = (
                at
                for at, level in change.levels.items()
                if at in change.since and found.has_flipped(at, level)
            )
            change.since |= dict.fromkeys(flipped, time)
            change.levels = {at: found.level(at, since) for at, since in change.since.items()}
            change.size = max(found.size(at, since) for at, since in change.since.items())
        return touched + [each for each in self.open if not any(each is other for other in touched)]

    def close(self, change: OpenChange) -> None:
        change.episode.open = False
        self.open = [each for each in self.open if each is not change]

    def _place(self, channel: int, since: int, time: int, loaded: LoadedModel, *, is_sudden: bool) -> None:
        """Each alarm passes into a change of its own, so that a label on one never answers for another."""
        alike = (
            each for each in self.open if each.is_sudden == is_sudden and each.episode.verdict == "review"
        )
        if is_sudden:
            fellows = (each for each in alike if abs(since - each.episode.started) <= HOUR)
        else:
            fellows = (each for each in alike if time - (each.episode.raised or 0) < JOINS_WITHIN)
        if change := next((each for each in self.faded if channel in each.since), None):
            self.faded = [each for each in self.faded if each is not change]
            change.since, change.episode.open, change.episode.ended = {channel: since}, True, time
            change.is_sudden, change.alarm = is_sudden, 0
            self.open.append(change)
        elif change := next(fellows, None):
            change.since[channel] = since
        else:
            self._begin({channel: since}, time, loaded).is_sudden = is_sudden

    def _begin(self, since: dict[int, int], time: int, loaded: LoadedModel) -> OpenChange:
        started, version = min(since.values()), loaded.model.version
        episode = Episode(
            kind="change", verdict="review", started=started, ended=time, raised=time, model=version
        )
        self.open.append(OpenChange(episode, since))
        return self.open[-1]

    def _follow_growth(self, loaded: LoadedModel, found: Departures, time: int, hour: int) -> None:
        wearing = found.wearing() if self.open else {}
        for change in list(self.open):
            if change.growth and change.growth.has_stopped(found, change.since, hour) and not change.is_fault:
                # An alarm lasts to its episode's end, so what remains is a new one.
                self.close(change)
                self._begin(change.since, time, loaded).plateau = change.growth.highs
            elif not change.growth and (
                growing := {
                    at: since
                    for at, since in change.since.items()
                    if at in wearing and change.has_left_plateau(at)
                }
            ):
                self._raise_wear(change, growing, time, loaded).growth = Growth(
                    max(wearing[channel] for channel in growing), {}, hour, hour
                )

    def _raise_wear(
        self, change: OpenChange, growing: dict[int, int], time: int, loaded: LoadedModel
    ) -> OpenChange:
        """These of its channels become an alarm: one that has just been raised, or else one of their own."""
        alarm = next(
            (each for each in self.open if each.growth and time - (each.episode.alarmed or 0) < DAY), None
        )
        if len(growing) == len(change.since):
            alarm = change
        else:
            change.since = {at: since for at, since in change.since.items() if at not in growing}
        alarm = alarm or self._begin(growing, time, loaded)
        alarm.since |= growing
        alarm.become_alarm(time)
        return alarm


def _stays(channel: int, found: Departures, standing: Standing) -> bool:
    if found.has_stepped_back(channel) and not standing.just_now[channel]:
        return False
    return bool(standing.goes_on[channel]) or not found.has_faded(channel)


def _is_harmful(loaded: LoadedModel, channel: int, found: Departures, standing: Standing) -> bool:
    return bool(standing.begins[channel] or found.level(channel, 0) * loaded.one_sided[channel] >= 0)


def describe(change: OpenChange, loaded: LoadedModel, found: Departures) -> None:
    """Writes the episode's drivers, evidence and summary."""
    sizes = {channel: found.size(channel, since) for channel, since in change.since.items()}
    leading = sorted(sizes, key=lambda channel: -sizes[channel])[:DRIVERS]
    names, episode = loaded.model.layout.channels, change.episode
    times, actual, expected = found.course(leading)
    episode.drivers = []
    for column, channel in enumerate(leading):
        level, since = change.levels[channel], change.since[channel]
        is_quick = change.growth and change.growth.span.hours < 24
        lately = max(since, int(times[-1]) - DAY) if is_quick else since
        reading = float(np.median(actual[times >= min(max(since, times[-1] - DAY), times[-1]), column]))
        share, rate = (
            round(sizes[channel] / (sum(sizes.values()) or 1), 3),
            found.per_day(channel, lately, is_wear=bool(change.growth)),
        )
        values = rounded(reading), rounded(reading - level), loaded.units[channel], rounded(rate)
        episode.drivers.append(Driver(names[channel], share, *values))
    shown = times >= episode.started - max(episode.ended - episode.started, DAY)
    episode.evidence = Evidence(
        tuple(names[channel] for channel in leading),
        times[shown],
        np.full(shown.sum(), np.nan),
        actual[shown],
        expected[shown],
    )
    episode.steps = (episode.ended - episode.started) // loaded.model.layout.period + 1
    against = "its accepted level" if found.accepted[leading[0]] else "its reference"
    episode.summary = _summary(episode.drivers[0], change.levels[leading[0]], sizes[leading[0]], against)
    if others := len(sizes) - 1:
        episode.summary += f". {others} more channel{'s have' if others > 1 else ' has'} changed"


def _summary(driver: Driver, level: float, size: float, against: str) -> str:
    if size < _BY_ITS_LEVEL:
        return f"{driver.channel} strays from {against} {STRAYS}"
    pace = "" if driver.per_day is None else ", and steady"
    if rate := driver.per_day:
        pace = f", and {'rising' if rate > 0 else 'falling'} {driver.shown(float(f'{abs(rate):.2g}'))} a day"
    amount = driver.shown(float(f"{abs(level):.3g}"))
    return f"{driver.channel} is {amount} {'above' if level > 0 else 'below'} {against}{pace}"
