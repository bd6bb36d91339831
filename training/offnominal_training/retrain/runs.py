"""`fit` and `retrain` over many monitors."""

from collections.abc import Callable, Iterator
from functools import partial

from offnominal_agent.config import Config
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.store import facts, versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Progress
from offnominal_training.fleet import Failure, Job, guarded, run_each
from offnominal_training.progress import Bar
from offnominal_training.retrain.reference import first_fit
from offnominal_training.selection import Selection
from offnominal_training.sources import targets


def fit_all(
    config: Config,
    monitors: tuple[str, ...] = (),
    use: tuple[str, ...] = (),
    skip: tuple[str, ...] = (),
    scheduler: str | None = None,
) -> Iterator[tuple[str, Model | Failure]]:
    def prepare(name: str, progress: Progress) -> Job[Model]:
        first = first_fit(config, database, name, Selection.parse(use, skip, config.monitor(name)), progress)

        def finish(model: Model) -> Model:
            bundles = Bundles(config.data_dir, name)
            model = first.install(bundles, model)
            versions.prune(database, bundles)
            return model

        return Job(first, finish)

    with Database(config.data_dir) as database:
        yield from run_each(targets(config, database, monitors), prepare, scheduler, Bar())


def retrain_all(
    config: Config,
    monitors: tuple[str, ...] = (),
    scheduler: str | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Iterator[tuple[str, facts.Retrain, facts.Gate | None]]:
    # Imported here, since `fit` has no use for the gate and its libraries.
    from offnominal_training.retrain import drift, job

    with job.alone(config.data_dir, on_wait), Database(config.data_dir) as database:
        waiting = targets(config, database, monitors, every_asset=True)
        try:
            for name, outcome in run_each(
                waiting.copy(), partial(job.prepare, config, database), scheduler, Bar()
            ):
                waiting.remove(name)
                if isinstance(outcome, Failure):
                    yield name, job.record(database, name, "failed", outcome.reason), None
                    continue
                guarded(partial(drift.refresh, config, database, name))
                yield name, outcome, facts.gates(database, name).get(outcome.version or "")
        except UserError as error:
            for name in waiting:
                job.record(database, name, "failed", str(error))
            raise
