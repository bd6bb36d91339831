"""A new reference period, which a person declares after a repair."""

from msgspec import structs

from offnominal_agent.clock import now
from offnominal_agent.config import Config, Duration
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.time_column import parse_time
from offnominal_agent.store import history, training_records
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import Declared
from offnominal_detectors.contract import silent
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.targets import targets
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds import trainer_for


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
        for name in targets(config, database, (monitor,), every_asset=True):
            latest = history.last_recorded(database, name)
            if latest is None:
                raise UserError(f"{name} has recorded nothing. Fit it instead: offnominal-train fit {name}")
            first = latest + 1 if start is None else start
            repairs[name] = Declared(at=now(), since=first, until=first + span, who=who, note=note)
            training_records.write(database, name, repairs[name])
    return repairs


def declared(config: Config, database: Database, name: str, repair: Declared) -> Reference | None:
    """What has been recorded of a declared period."""
    monitor, latest = config.monitor(name), history.last_recorded(database, name)
    if latest is None or latest < repair.since:
        return None
    selection = Selection([(repair.since, repair.until)], purpose="baseline")
    taken = trainer_for(monitor, name).read_recorded(database, selection, silent)
    return structs.replace(taken, created=repair.at, declared=True, growing=latest < repair.until)
