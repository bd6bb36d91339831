"""Says when retraining is due: River's ADWIN, on a monitor's scores and on each of its channels.

It is cheap enough to run hourly. It loads no detector, and reads only the latest history.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from river.drift import ADWIN

from offnominal_agent import kinds
from offnominal_agent.clock import now
from offnominal_agent.config import Config, Monitor
from offnominal_agent.core.model import FOREVER, Model
from offnominal_agent.core.samples import DAY, MINUTE
from offnominal_agent.core.steps import Stepper
from offnominal_agent.errors import UserError
from offnominal_agent.store import history, training_records, trend
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.history import last_recorded
from offnominal_agent.store.training_records import Drift
from offnominal_agent.text import listed
from offnominal_detectors.contract import Floats
from offnominal_training.data.targets import in_use
from offnominal_training.executor import JobFailure, guarded

SCORES_OVER = 7 * DAY
LATEST_STEPS = 20_000
BLOCKS = 256
SCORE_RISE = 0.25
"""Of the way from where scores began to the review limit."""
SHARE_OUTSIDE = 0.25
"""Of a channel's readings, beyond the range that the model has learned."""


def refresh_all(config: Config, monitors: tuple[str, ...]) -> Iterator[tuple[str, Drift | JobFailure | None]]:
    with Database(config.data_dir) as database:
        for name in in_use(config, database, monitors):
            yield name, guarded(partial(refresh, config, database, name))


def refresh(config: Config, database: Database, name: str) -> Drift | None:
    """None for a monitor with no usable model, which says so for itself."""
    monitor = config.monitor(name)
    try:
        model = Bundles.serving(config.data_dir, name).load_for(monitor)
    except UserError:
        return None
    latest = last_recorded(database, name)
    moved = []
    reason = "Nothing has been recorded."
    if latest is not None:
        moved = _moved_channels(database, name, monitor, model, latest)
        moved += ["score"] if _score_has_risen(database, name, model) else []
        reason = _reason(moved)
    result = Drift(at=now(), version=model.version, due=bool(moved), reason=reason, on=moved)
    with database.writing():
        training_records.write(database, name, result)
    return result


def _reason(moved: list[str]) -> str:
    if not moved:
        return "No lasting change was found."
    return f"A lasting change in: {listed(moved, 5)}. Label its episodes, then retrain."


def _moved_channels(database: Database, name: str, monitor: Monitor, model: Model, latest: int) -> list[str]:
    layout = model.layout
    if not layout.channels:
        return []
    since = latest - min(LATEST_STEPS * layout.period, FOREVER)
    stepper = Stepper(monitor, layout, None, is_continuous=kinds.of(monitor).is_continuous)
    beyond = [np.zeros((0, len(layout.channels)), bool)]
    for chunk in history.read(database, name, [(since, latest)]):
        for steps in map(stepper.feed, stepper.pieces(chunk)):
            values = steps.values[(steps.reasons == 0) & (steps.times >= since), : len(layout.channels)]
            beyond.append((values < layout.usual[0]) | (values > layout.usual[1]))
    outside = np.concatenate(beyond)
    if len(outside) < BLOCKS // 4:
        return []
    shares = np.array([block.mean(axis=0) for block in np.array_split(outside, min(BLOCKS, len(outside)))])
    # In what the model learned from, no reading was outside.
    before = np.zeros(BLOCKS)
    return [
        channel
        for channel, column in zip(layout.channels, shares.T, strict=True)
        if column[-len(column) // 8 :].mean() >= SHARE_OUTSIDE
        and (_level_after_change(np.concatenate([before, column])) or 0) >= SHARE_OUTSIDE
    ]


def _score_has_risen(database: Database, name: str, model: Model) -> bool:
    """Only this model's own scores count, since each model has its own scale."""
    # The trend is dated by this box's clock, and history by the source's.
    since = max(trend.latest(database, name) - SCORES_OVER, model.created + MINUTE)
    minutes = trend.read(database, name, since)
    limit = max(each.limits.review for each in model.mode_models)
    means = np.array([mean for _, _, mean in minutes])
    if len(means) < 30 or (began := np.median(means[: len(means) // 4])) >= limit:
        return False
    way = ((means - began) / (limit - began)).clip(-1, 1)
    return bool(way[-10:].mean() >= SCORE_RISE and (_level_after_change(way) or 0) >= SCORE_RISE)


def _level_after_change(series: Floats) -> float | None:
    """The mean since the last change that ADWIN finds, or None if it finds none."""
    detector, changed = ADWIN(clock=4), False
    level = None
    for value in series.tolist():
        detector.update(value)
        changed |= detector.drift_detected
        level = float(detector.estimation) if changed else None
    return level
