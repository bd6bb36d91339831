"""How much each machine needs a person, from 0 to 100, and why. docs/health.md gives the rule.

An open alarm puts a machine at 75 or more. Below that, each reason takes a share of what the others leave,
so that reasons add up and none hides another.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from offnominal_agent.core.episodes.changes import STRAYS
from offnominal_agent.core.episodes.episode import leading
from offnominal_agent.core.samples import DAY
from offnominal_agent.queries.status import WATCHING, MonitorStatus
from offnominal_agent.store import logbook, past_episodes
from offnominal_agent.store.database import Database
from offnominal_agent.store.past_episodes import PastEpisode

REMEMBERED = 91 * DAY
_HALF_LIFE = 28 * DAY
_MOST_EPISODES = 300
_ALARM = 75
_SHARES = {"blind": 0.7, "growing": 0.4, "changed": 0.15, "review": 0.1, "degraded": 0.1}
_MOST_FROM_THE_PAST = 0.7
_HALF_OF_THAT = 5.0
"""In points, of which an alarm today gives one."""
_REVIEW_POINTS = 0.2
_OTHER_CHANNELS = 0.2
_ROUTINE = ("machine_off", "settling", "warming_up", "assets")
_FEWEST_RETURNS = 3


class TrackRecord(NamedTuple):
    """What a machine's episodes say, since its last repair."""

    points: float = 0.0
    returns: str = ""
    """Which channels keep coming back, in a clause."""
    growing: str = ""
    """The summary of an open change that moves further from its reference."""
    changed: str = ""
    """The leading channel of an open change."""


def track_record(database: Database, monitor: str, time: int, *, judges_parts: bool) -> TrackRecord:
    """At a time by the source's clock. Some good parts are flagged every day, so there only faults count."""
    repairs = [each.time for each in logbook.entries(database, monitor) if each.kind == "repair"]
    since = max([time - REMEMBERED, *(repair for repair in repairs if repair <= time)])
    found = past_episodes.latest(database, monitor, since, _MOST_EPISODES, only_faults=judges_parts)
    return record_of([each for each in found if each.label == "fault" or not judges_parts], time)


def record_of(episodes: Sequence[PastEpisode], time: int) -> TrackRecord:
    counted = [
        each for each in episodes if each.kind in ("machine", "change") and each.label in (None, "fault")
    ]
    by_channel: defaultdict[str, list[PastEpisode]] = defaultdict(list)
    for episode in counted:
        for name in [driver.channel for driver in leading(episode.drivers)] or [""]:
            by_channel[name].append(episode)
    ranked = sorted(((_points(own, time), name) for name, own in by_channel.items()), reverse=True)
    # An episode that several channels lead counts for the first of them alone.
    themes: list[tuple[float, str, list[PastEpisode]]] = []
    taken: set[int] = set()
    for _, name in ranked:
        if own := [each for each in by_channel[name] if each.id not in taken]:
            themes.append((_points(own, time), name, own))
            taken.update(each.id for each in own)
    themes.sort(key=lambda theme: -theme[0])
    points = sum(theme[0] * (_OTHER_CHANNELS if at else 1) for at, theme in enumerate(themes))
    returning = [(name, own) for _, name, own in themes if len(_by_day(own, time)) >= _FEWEST_RETURNS]
    growing = next((each.summary for each in counted if each.open and _grows(each)), "")
    changes = (each for each in counted if each.open and each.kind == "change")
    changed = next((driver.channel for each in changes for driver in each.drivers), "")
    return TrackRecord(points, _returns(returning[:2], time), growing, changed)


def judged(status: MonitorStatus, record: TrackRecord = TrackRecord()) -> tuple[float, str]:  # noqa: B008
    is_alarm = status.open.get("anomaly", 0) > 0 or status.state == "anomaly"
    is_blind = status.state not in (*WATCHING, *_ROUTINE)
    has_changed = bool(status.changes) or status.state == "changed"
    present = {
        "blind": is_blind,
        "growing": bool(record.growing),
        # One that is on record already counts among the episodes.
        "changed": has_changed and not record.changed,
        "review": status.state == "review",
        "degraded": status.state == "degraded",
    }
    left = math.prod(1 - _SHARES[reason] for reason, holds in present.items() if holds)
    share = 1 - left * (1 - _MOST_FROM_THE_PAST * record.points / (record.points + _HALF_OF_THAT))
    score = _ALARM + (100 - _ALARM) * share if is_alarm else _ALARM * share
    clauses = {
        "an alarm is open": is_alarm,
        "it is not being watched": is_blind,
        record.growing: present["growing"],
        f"a lasting change is open{record.changed and f' on {record.changed}'}": has_changed
        and not record.growing,
        "an episode is open for review": present["review"],
        "a sensor is faulty": present["degraded"],
        record.returns: bool(record.returns),
    }
    said = [clause for clause, holds in clauses.items() if holds] or ["it has had episodes lately"] * (
        score >= 5
    )
    sentence = "; ".join(said)
    # A change's summary begins with a channel's name, which keeps its letter case.
    first = sentence[:1] if said[:1] == [record.growing] else sentence[:1].upper()
    return round(score, 1), sentence and f"{first}{sentence[1:]}."


def _grows(episode: PastEpisode) -> bool:
    return (
        episode.kind == "change"
        and STRAYS not in episode.summary
        and any(
            driver.per_day and driver.per_day * (driver.actual - driver.expected) > 0
            for driver in episode.drivers[:1]
            if driver.actual is not None and driver.expected is not None
        )
    )


def _by_day(episodes: Sequence[PastEpisode], time: int) -> dict[int, float]:
    """A burst is one occasion, so each day counts by its worst episode."""
    days: dict[int, float] = {}
    for each in episodes:
        if each.kind == "change":
            points = 1 + min((each.ended - each.started) / (7 * DAY), 3)
        else:
            points = 1 if each.verdict == "anomaly" else _REVIEW_POINTS
        points = max(points, 2) if each.label == "fault" else points
        age = 0 if each.open else max(time - each.ended, 0)
        day = each.started // DAY
        days[day] = max(days.get(day, 0), points * 0.5 ** (age / _HALF_LIFE))
    return days


def _points(episodes: Sequence[PastEpisode], time: int) -> float:
    return sum(_by_day(episodes, time).values())


def _returns(themes: Sequence[tuple[str, list[PastEpisode]]], time: int) -> str:
    if not themes:
        return ""
    days = math.ceil(max(time - min(own[0].started for _, own in themes), 2 * DAY) / DAY)
    span = f"{math.ceil(days / 7)} weeks" if days > 14 else f"{days} days"
    counts = [
        f"{len(own)}{' episodes' * (not at)}{f' on {name}' * bool(name)}"
        for at, (name, own) in enumerate(themes)
    ]
    return f"it has had {' and '.join(counts)} in {span}"


class TrackRecords:
    """A worker's. One is worked out again each hour, and when its episodes or people's entries change."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[object, TrackRecord]] = {}
        self._audited: int | None = None

    def refresh(self, database: Database) -> None:
        self._audited, touched = past_episodes.touched(database, self._audited)
        for name in touched:
            self._known.pop(name, None)

    def of(self, database: Database, status: MonitorStatus, time: int, *, judges_parts: bool) -> TrackRecord:
        key = time * 24 // DAY, status.changes, status.open, sum(status.tally.episodes.values())
        known = self._known.get(status.name)
        if known is None or known[0] != key:
            record = track_record(database, status.name, time, judges_parts=judges_parts)
            known = self._known[status.name] = key, record
        return known[1]
