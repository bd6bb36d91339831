"""`fit`: a first model for each monitor, read, fitted and made current."""

from collections.abc import Iterator
from dataclasses import dataclass

from offnominal_agent.config import Config
from offnominal_agent.core.model import Model
from offnominal_agent.store import training_records, versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import Baselines
from offnominal_detectors.contract import Progress, silent
from offnominal_training.data import retained_data
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.targets import targets
from offnominal_training.data.time_ranges import Selection
from offnominal_training.executor import Job, JobFailure, run_each
from offnominal_training.kinds import trainer_for
from offnominal_training.kinds.trainer import Trainer
from offnominal_training.progress import Bar


@dataclass(frozen=True, slots=True)
class FirstFit:
    """Call it, on any machine, for a model of the reference period."""

    trainer: Trainer
    reference: Reference
    baselines: Baselines

    def __call__(self, progress: Progress = silent) -> Model:
        return self.trainer.fit(self.reference, progress)

    def save(self, bundles: Bundles, model: Model) -> Model:
        replaces = bundles.current() or (bundles.shared or bundles).current()
        return retained_data.save_version(bundles, model, self.reference, self.baselines, replaces)


def first_fit(
    config: Config, database: Database, name: str, selection: Selection, progress: Progress = silent
) -> FirstFit:
    """From the history that the config names, or else from what was recorded since the last repair."""
    trainer = trainer_for(config.monitor(name), name)
    trainer.notes += selection.notes
    baselines = training_records.baselines(database, name)
    if path := trainer.monitor.history:
        return FirstFit(trainer, trainer.read_file(path, selection, progress), baselines)
    if baselines.latest and not selection.use:
        selection = selection.since(baselines.latest.since)
    return FirstFit(trainer, trainer.read_recorded(database, selection, progress), baselines)


def fit_all(
    config: Config,
    monitors: tuple[str, ...] = (),
    use: tuple[str, ...] = (),
    skip: tuple[str, ...] = (),
    scheduler: str | None = None,
    who: str = "offnominal",
) -> Iterator[tuple[str, Model | JobFailure]]:
    def prepare(name: str, progress: Progress) -> Job[Model]:
        first = first_fit(config, database, name, Selection.parse(use, skip, config.monitor(name)), progress)

        def finish(model: Model) -> Model:
            bundles = Bundles(config.data_dir, name)
            model = first.save(bundles, model)
            with database.writing():
                versions.switch(database, bundles, model.version, who, "fit")
            versions.prune(database, bundles)
            return model

        return Job(first, finish)

    with Database(config.data_dir) as database:
        yield from run_each(targets(config, database, monitors), prepare, scheduler, Bar())
