"""The reference period after a repair.

A person who declares a baseline vouches for its period. A repair in the logbook only implies one, and may
be recorded late, or with a rough time. So it moves the reference only if the machine has departed from that
ever since.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from offnominal_agent.config import Config, Duration
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.time_column import parse_time
from offnominal_agent.store import history, logbook, training_records
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import Declared
from offnominal_detectors.contract import silent
from offnominal_training.data import zeros
from offnominal_training.data.learnable import missed_failures, recorded_episodes
from offnominal_training.data.retained_data import Earlier, Reference, Unmoved
from offnominal_training.data.segments import Segment
from offnominal_training.data.subsample import NoHistory
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds import trainer_for
from offnominal_training.kinds.trainer import Trainer
from offnominal_training.retrain import rezero
from offnominal_training.retrain.dataset import can_stand_alone

FLAGGED_AS_BEFORE = 0.25
"""The share of a stretch that may be flagged. In doubt, weeks of reference are worth more than one day."""


def declare(
    config: Config, monitor: str, since: str | None, length: str, who: str, note: str
) -> dict[str, Declared]:
    """By asset. Without `since`, a period begins with the next sample, whatever the source's clock says."""
    try:
        span = Duration.parse(length)
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    settings = config.monitor(monitor)
    start = parse_time(since, settings) if since else None
    with Database(config.data_dir) as database:
        return logbook.declare_baseline(database, monitor, start, span, who, note)


def declared(
    config: Config, database: Database, name: str, repair: Declared, stored: Reference | None, current: Model
) -> Reference | None:
    """The reference that a baseline gives, by what has been recorded of it. None while that is too little."""
    latest = history.last_recorded(database, name)
    if latest is None or latest < repair.since:
        return None
    trainer, growing = trainer_for(config.monitor(name), name), latest < repair.until
    if earlier := _earlier(stored, repair, current):
        bundles = Bundles.serving(config.data_dir, name)
        judge = bundles.load(earlier.version) if earlier.version in bundles.versions() else current
        taken = _Takeover(trainer, database, repair, earlier.reference, judge, latest).reference()
    else:
        taken = _if_enough(trainer, _recorded(trainer, database, repair.since, repair.until), current)
    if taken is None:
        return None
    return structs.replace(taken, created=repair.at, growing=growing, earlier=earlier if growing else None)


@dataclass(frozen=True)
class _Takeover:
    """A baseline that takes over from the `old` reference, of which `judge` is a model."""

    trainer: Trainer
    database: Database
    repair: Declared
    old: Reference
    judge: Model
    latest: int
    """The time of the last that was recorded."""

    def reference(self) -> Reference | None:
        repair = self.repair
        if repair.implied and self.old.last >= repair.since:
            return self._unmoved("later")
        taken = _recorded(self.trainer, self.database, repair.since, repair.until)
        if taken and repair.implied and self._has_run_as_before(self._steps(taken)):
            return self._unmoved("as_before")
        if taken and (moved := self._moved(taken)):
            return moved
        return self._unmoved("unrecorded") if repair.implied and self.latest >= repair.until else None

    def _unmoved(self, why: Unmoved) -> Reference:
        last = max(self.old.last, self.repair.since - 1)
        return structs.replace(self.old, last=last, offsets={}, unmoved=why)

    def _moved(self, taken: Reference) -> Reference | None:
        taken, steps = structs.replace(taken, rezeros=self.old.rezeros), self._steps(taken)
        offsets = rezero.explaining_offsets(self.trainer, self.judge, self._judge_offsets, self.old, steps)
        if offsets is None:
            return _if_enough(self.trainer, taken, self.judge)
        found = recorded_episodes(self.database, self.trainer.name)
        return rezero.rezeroed(self.old, taken, offsets, self.repair.since, found)

    def _has_run_as_before(self, period: Segment) -> bool:
        """Just after the repair, or of late. Then what the model flags between is no new normal."""
        at = np.arange(len(period))
        count = max(len(period) // 4, 2 * self.judge.window, rezero.LEAST_STEPS)
        first, last = period.take(at[:count]), period.take(at[-count:])
        is_over = self.latest > self.repair.until
        later = is_over and _recorded(self.trainer, self.database, self.repair.until + 1, self.latest)
        if later and len(since_then := self._steps(later)) >= len(period):
            last = since_then
        shift = zeros.between(zeros.total(self.old.rezeros), self._judge_offsets)
        ends = (zeros.shifted_steps(each, shift, self.judge.layout.channels) for each in (first, last))
        return any(self._passes(each) for each in ends)

    def _passes(self, steps: Segment) -> bool:
        judged = steps.ages >= self.judge.window
        if not judged.any():
            return False
        flagged = self.trainer.predictor(self.judge)(steps)[judged] != Verdict.NORMAL
        return bool(flagged.mean() <= FLAGGED_AS_BEFORE)

    @property
    def _judge_offsets(self) -> zeros.Offsets:
        return training_records.offsets_of(self.database, self.trainer.name, self.judge.version)

    def _steps(self, reference: Reference) -> Segment:
        return self.trainer.reference_steps(reference, self.judge)[0]


def _if_enough(trainer: Trainer, taken: Reference | None, model: Model) -> Reference | None:
    return taken if taken and can_stand_alone(trainer.reference_steps(taken, model)[0], model) else None


def _recorded(trainer: Trainer, database: Database, first: int, last: int) -> Reference | None:
    selection = Selection([(first, last)], [*missed_failures(database, trainer.name).values()], "baseline")
    try:
        return structs.replace(trainer.read_recorded(database, selection, silent), declared=True)
    except NoHistory:
        return None


def _earlier(stored: Reference | None, repair: Declared, current: Model) -> Earlier | None:
    """What the baseline takes over from. An unfinished one that it repeats or corrects does not count."""
    if stored is None:
        return None
    if stored.growing and repair.since <= stored.last:
        return stored.earlier
    return Earlier(structs.replace(stored, earlier=None), current.version)
