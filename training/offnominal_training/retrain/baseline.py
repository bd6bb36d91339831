"""A new reference period, which a person declares after a repair."""

from msgspec import structs

from offnominal_agent.clock import now
from offnominal_agent.config import Config, Duration
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.time_column import parse_time
from offnominal_agent.store import history, training_records
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import Declared
from offnominal_detectors.contract import silent
from offnominal_training.calibration.calibrate import needed
from offnominal_training.data.learnable import recorded_episodes
from offnominal_training.data.retained_data import Earlier, Reference
from offnominal_training.data.subsample import NoHistory
from offnominal_training.data.targets import recorded
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds import trainer_for
from offnominal_training.kinds.trainer import Trainer
from offnominal_training.retrain import rezero


def declare(
    config: Config, monitor: str, since: str | None, length: str, who: str, note: str
) -> dict[str, Declared]:
    """By asset. Without `since`, a period begins with the next sample, whatever the source's clock says."""
    try:
        span = Duration.parse(length).micros
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    start = parse_time(since, config.monitor(monitor)) if since else None
    repairs = {}
    with Database(config.data_dir) as database, database.writing():
        for name in recorded(config, database, (monitor,)):
            latest = history.last_recorded(database, name)
            if latest is None:
                raise UserError(f"{name} has recorded nothing. Fit it instead: offnominal-train fit {name}")
            first = latest + 1 if start is None else start
            repairs[name] = Declared(at=now(), since=first, until=first + span, who=who, note=note)
            training_records.write(database, name, repairs[name])
    return repairs


def declared(
    config: Config, database: Database, name: str, repair: Declared, stored: Reference | None, current: Model
) -> Reference | None:
    """The reference that a baseline gives, by what has been recorded of it. None while that is too little."""
    trainer = trainer_for(config.monitor(name), name)
    taken = _recorded(trainer, database, repair)
    if taken is None:
        return None
    steps = trainer.reference_steps(taken, current)[0]
    if earlier := _earlier(stored, repair, current):
        old = earlier.reference
        taken = structs.replace(taken, rezeros=old.rezeros, earlier=earlier if taken.growing else None)
        bundles = Bundles.serving(config.data_dir, name)
        judge = bundles.load(earlier.version) if earlier.version in bundles.versions() else current
        judge_offsets = training_records.offsets_of(database, name, judge.version)
        offsets = rezero.explaining_offsets(trainer, judge, judge_offsets, old, steps)
        if offsets is not None:
            return rezero.rezeroed(old, taken, offsets, repair.since, recorded_episodes(database, name))
    return taken if len(steps) >= 2 * needed(current.inputs, current.window) else None


def _recorded(trainer: Trainer, database: Database, repair: Declared) -> Reference | None:
    latest = history.last_recorded(database, trainer.name)
    if latest is None or latest < repair.since:
        return None
    selection = Selection([(repair.since, repair.until)], purpose="baseline")
    try:
        taken = trainer.read_recorded(database, selection, silent)
    except NoHistory:
        return None
    return structs.replace(taken, created=repair.at, declared=True, growing=latest < repair.until)


def _earlier(stored: Reference | None, repair: Declared, current: Model) -> Earlier | None:
    """What the baseline takes over from. An unfinished one that it repeats or corrects does not count."""
    if stored is None:
        return None
    if stored.growing and repair.since <= stored.last:
        return stored.earlier
    return Earlier(structs.replace(stored, earlier=None), current.version)
