"""`retrain` over many monitors."""

from collections.abc import Callable, Iterator
from functools import partial

from offnominal_agent.config import Config
from offnominal_agent.errors import UserError
from offnominal_agent.store import training_records
from offnominal_agent.store.database import Database
from offnominal_agent.store.locks import locked
from offnominal_training.data.targets import targets
from offnominal_training.executor import JobFailure, guarded, run_each
from offnominal_training.progress import Bar
from offnominal_training.retrain import drift, job


def retrain_all(
    config: Config,
    monitors: tuple[str, ...] = (),
    scheduler: str | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Iterator[tuple[str, training_records.Retrain, training_records.GateResult | None]]:
    """It waits for any other retrain of this data folder to end."""
    with Database(config.data_dir) as database, locked(config.data_dir / "retrain.lock", on_wait):
        waiting = targets(config, database, monitors, every_asset=True)
        try:
            for name, outcome in run_each(
                waiting.copy(), partial(job.prepare, config, database), scheduler, Bar()
            ):
                waiting.remove(name)
                if isinstance(outcome, JobFailure):
                    yield name, job.record(database, name, "failed", outcome.reason), None
                    continue
                guarded(partial(drift.refresh, config, database, name))
                yield name, outcome, training_records.gates(database, name).get(outcome.version or "")
        except UserError as error:
            for name in waiting:
                job.record(database, name, "failed", str(error))
            raise
