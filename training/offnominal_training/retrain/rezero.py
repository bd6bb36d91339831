"""Keeps the reference period through a repair that moved only the zero of a few channels.

Weeks of reference know loads and weather that one declared day does not. They are kept, with those channels
shifted, if the declared period then passes the model that was current before it.
"""

import numpy as np
from msgspec import structs

from offnominal_agent.config import Monitor
from offnominal_agent.config.schema import matches
from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.model import Model
from offnominal_training.data import zeros
from offnominal_training.data.learnable import RecordedEpisode, accepted_changes
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.segments import Segment
from offnominal_training.data.zeros import Offsets, Rezero
from offnominal_training.kinds.trainer import Trainer
from offnominal_training.retrain.offsets import find_offsets

LEAST_STEPS = 20
"""Of a declared period. An offset takes far fewer to measure than a model does to fit."""
MOST_FLAGGED = 0.1
MOST_ANOMALOUS = 0.02
"""Shares of a declared period that still passes."""
SAME_LEVEL = 0.25
"""Two departures that differ by less than this share are the same one."""
_UNMOVED = {
    "later": "The reference period already reaches past the repair, and is kept.",
    "as_before": "Since the repair the machine has run as it did in the old reference period, which is kept.",
    "unrecorded": "Too little was recorded in the day after the repair, so the old reference period is kept.",
}


def explaining_offsets(
    trainer: Trainer, model: Model, model_offsets: Offsets, old: Reference, declared: Segment
) -> Offsets | None:
    """Empty if nothing has moved, and None if more has changed than a few zeros."""
    if old.samples is None or len(declared) < max(LEAST_STEPS, 2 * model.window):
        return None
    if old.samples.times.max() >= declared.times.min():
        # The reference holds readings from after the repair, so it has no one zero to move.
        return None
    channels, monitor = model.layout.channels, trainer.monitor
    # Weather is not a sensor's error, and neither a counter's rate nor an angle takes a plain offset.
    fixed = (*monitor.conditions, *monitor.angles)
    movable = np.array([name not in model.layout.counters and not matches(name, fixed) for name in channels])
    found = find_offsets(trainer.reference_steps(old, model)[0], declared, movable)
    if found is None:
        return None
    offsets = {channels[column]: offset for column, offset in found.items()}
    now = zeros.total([*old.rezeros, *(Rezero(name, offset, 0) for name, offset in offsets.items())])
    as_it_was = zeros.shifted_steps(declared, zeros.between(now, model_offsets), channels)
    return offsets if _passes(trainer, model, as_it_was) else None


def _passes(trainer: Trainer, model: Model, segment: Segment) -> bool:
    verdicts = trainer.predictor(model)(segment)[segment.ages >= model.window]
    if not len(verdicts):
        return False
    flagged, anomalous = (verdicts != Verdict.NORMAL).mean(), (verdicts == Verdict.ANOMALY).mean()
    return bool(flagged <= MOST_FLAGGED and anomalous <= MOST_ANOMALOUS)


def rezeroed(
    old: Reference, declared: Reference, offsets: Offsets, repaired: int, found: list[RecordedEpisode]
) -> Reference:
    """The old rows at the new zeros, in the place of the declared period's own."""
    assert old.samples is not None
    rezeros = [
        Rezero(channel, offset, _moved_at(channel, offset, repaired, found))
        for channel, offset in offsets.items()
    ]
    return structs.replace(
        declared,
        samples=zeros.shifted_samples(old.samples, offsets),
        rezeros=[*old.rezeros, *rezeros],
        offsets=offsets,
    )


def _moved_at(channel: str, offset: float, repaired: int, found: list[RecordedEpisode]) -> int:
    """The repair, unless the new level had shown before it, in a change that a person accepted."""
    earlier = [
        each for each in accepted_changes(found) if channel in each.drivers and each.period.started < repaired
    ]
    if not earlier:
        return repaired
    latest = max(earlier, key=lambda each: each.period.started)
    driver = latest.drivers[channel]
    if driver.actual is None or driver.expected is None:
        return repaired
    is_same = abs(driver.actual - driver.expected - offset) <= SAME_LEVEL * abs(offset)
    return latest.period.started if is_same else repaired


def describe(reference: Reference, monitor: Monitor) -> str:
    """What a declared baseline did to the reference period."""
    if reference.unmoved:
        return _UNMOVED[reference.unmoved]
    if reference.offsets is None:
        return "The machine runs differently now, so the period since has replaced the old reference period."
    if not reference.offsets:
        return "The machine reads as it did in the old reference period, which is kept."
    moves = []
    for channel, offset in reference.offsets.items():
        amount = Driver(channel, 1, unit=monitor.unit_of(channel)).shown(float(f"{abs(offset):.3g}"))
        moves.append(f"{channel}, which now reads {amount} {'higher' if offset > 0 else 'lower'}")
    return f"It re-zeroed {', and '.join(moves)}. The rest of the old reference period is kept."
