"""Which recorded data may be learned, by what people have said of its episodes."""

from collections.abc import Iterable

import numpy as np

from offnominal_agent.core.samples import SECOND, Times
from offnominal_agent.store import episodes, frames
from offnominal_agent.store.database import Database
from offnominal_agent.store.episodes import Period
from offnominal_training.data.time_ranges import Purpose, within

MARGIN_STEPS = 60


def doubted(periods: Iterable[Period], purpose: Purpose) -> list[Period]:
    """The episodes that must not be learned. A label decides, wherever there is one.

    With none, a retrain learns nothing. A fit, which a person asked for, learns a new mode. In a declared
    baseline all is learned, since the old model's alarms say nothing about it.
    """
    trusted = {"retrain": (), "fit": ("mode",), "baseline": ("mode", "machine", "instrument")}[purpose]
    return [each for each in periods if each.label != "normal" and (each.label or each.kind not in trusted)]


def spans_of(periods: Iterable[Period]) -> Times:
    return np.array([(each.started, each.ended) for each in periods], np.int64).reshape(-1, 2)


def doubted_spans(database: Database, name: str, purpose: Purpose) -> list[tuple[int, int]]:
    """With a margin, for where no model yet gives the pace."""
    spans = []
    for each in doubted(episodes.periods(database, name), purpose):
        margin = max(MARGIN_STEPS * (each.ended - each.started) // max(each.steps - 1, 1), SECOND)
        spans.append((each.started - margin, each.ended + margin))
    return spans


def trusted_frames(database: Database, name: str) -> set[int]:
    """A frame that was flagged, or lies in an episode, counts only once labelled normal."""
    periods = [each for each in episodes.periods(database, name) if each.kind == "machine"]
    found = np.array(frames.index(database, name), object).reshape(-1, 3)
    ids, times, verdicts = found[:, 0], found[:, 1].astype(np.int64), found[:, 2]
    vouched = within(times, spans_of(each for each in periods if each.label == "normal"))
    passed = vouched | np.isin(verdicts, ("normal", "unknown"))
    return set(ids[passed & ~within(times, spans_of(doubted(periods, "fit")))])
