"""Which repairs count for retraining. The latest is a baseline: the period after it is the new normal.

Call these inside a transaction. `logbook` does, and keeps its entries in step.
"""

from offnominal_agent.clock import now
from offnominal_agent.core.samples import DAY
from offnominal_agent.store import training_records
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import Baselines, Declared

AFTER_REPAIR = DAY
"""The length of the baseline that a repair implies."""


def add_repair(database: Database, monitor: str, time: int, who: str, note: str) -> None:
    """One that is recorded late never takes the place of a later one."""
    standing = training_records.baselines(database, monitor)
    if standing.latest and standing.latest.since >= time:
        wanted = standing.with_earlier([*standing.earlier, time])
    else:
        wanted = standing.then(_implied(time, who, note))
    training_records.set_baselines(database, monitor, wanted)


def remove_repair(database: Database, monitor: str, time: int, who: str) -> None:
    """If it was the latest, the one before it is the baseline again."""
    standing = training_records.baselines(database, monitor)
    latest, earlier = standing.latest, [each for each in standing.earlier if each != time]
    training_records.withdraw(database, monitor, time)
    if latest and latest.since == time:
        latest = None
        if earlier:
            since = earlier.pop()
            declared = training_records.declared_from(database, monitor, since)
            latest = declared[-1] if declared else _implied(since, who, "")
    training_records.set_baselines(database, monitor, Baselines(latest, earlier))


def _implied(time: int, who: str, note: str) -> Declared:
    return Declared(at=now(), since=time, until=time + AFTER_REPAIR, who=who, note=note, implied=True)
