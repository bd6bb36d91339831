"""`fit`: a first model for each monitor, read, fitted and made current."""

from collections.abc import Iterator

from offnominal_agent.config import Config
from offnominal_agent.core.model import Model
from offnominal_agent.store import versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Progress
from offnominal_training.fleet import Failure, Job, run_each
from offnominal_training.progress import Bar
from offnominal_training.reference import first_fit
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
