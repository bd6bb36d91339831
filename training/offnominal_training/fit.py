"""`fit`: a first model for each monitor, read, fitted and made current."""

from collections.abc import Iterator

from offnominal_agent.config import Config
from offnominal_agent.core.model import Model
from offnominal_agent.store import versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Progress
from offnominal_training.data.sources import targets
from offnominal_training.data.time_ranges import Selection
from offnominal_training.executor import Job, JobFailure, run_each
from offnominal_training.progress import Bar
from offnominal_training.reference import first_fit


def fit_all(
    config: Config,
    monitors: tuple[str, ...] = (),
    use: tuple[str, ...] = (),
    skip: tuple[str, ...] = (),
    scheduler: str | None = None,
) -> Iterator[tuple[str, Model | JobFailure]]:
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
