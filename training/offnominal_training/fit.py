"""`fit`: a first model for each monitor, read, fitted and made current."""

from collections.abc import Iterator
from dataclasses import dataclass

from offnominal_agent.config import Config, asset_name, configured_name
from offnominal_agent.core.model import FOREVER, Model
from offnominal_agent.core.samples import DAY
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.core.topics import ASSET, Topics
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.histories import Histories
from offnominal_agent.store import training_records, versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.history import last_recorded
from offnominal_agent.store.training_records import Baselines
from offnominal_detectors.contract import Progress, silent
from offnominal_training.data import retained_data
from offnominal_training.data.event_logs import EventLogs
from offnominal_training.data.events import REPAIR
from offnominal_training.data.learnable import missed_failures
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.subsample import NoHistory
from offnominal_training.data.targets import ConfiguredHistories, known_assets, to_fit
from offnominal_training.data.time_ranges import SKIPPED_LEAD_UP, Selection
from offnominal_training.executor import Job, JobFailure, run_each
from offnominal_training.kinds import trainer_for
from offnominal_training.kinds.trainer import Trainer
from offnominal_training.progress import Bar

_NO_RECORDING = (
    "Nor has it been recorded. Let `offnominal run` record it first, "
    f'or give each asset a history of its own, as with history = "hist/{ASSET}.csv".'
)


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
    config: Config,
    database: Database,
    name: str,
    selection: Selection,
    histories: Histories | None,
    progress: Progress = silent,
    *,
    borrows: bool = False,
) -> FirstFit:
    """From its part of the monitor's `histories`, or else from what was recorded since the last repair.

    An asset that `borrows` takes a history of one machine even if that is another's, as a shared model does.
    """
    trainer, asset = trainer_for(config.monitor(name), name), asset_name(name)
    trainer.notes += selection.notes
    baselines = training_records.baselines(database, name)
    if histories and (not asset or histories.holds(asset) or (borrows and not histories.is_fleet)):
        if asset in histories.assets:
            Topics(trainer.monitor).check_asset(asset)
        elif asset:
            trainer.notes.append(f'Took {histories.path} for the history of "{asset}".')
        source = histories.of(asset, trainer.notes)
        return FirstFit(trainer, trainer.read_file(source, selection, progress), baselines)
    if histories:
        if last_recorded(database, name) is None:
            raise UserError(f"{histories.lacks(asset)} {_NO_RECORDING}")
        trainer.notes.append(f"Learned from its recording, since {histories.lacks(asset)}")
    missed = missed_failures(database, name)
    selection = selection.without(missed.values())
    told = [
        f"Left out the {SKIPPED_LEAD_UP // DAY} days before the failure of {iso_seconds(time)},"
        f" which is in the logbook, and up to {REPAIR // DAY} days after it."
        for time in missed
    ]
    if baselines.latest and not selection.use:
        selection = selection.without([(-FOREVER, baselines.latest.since - 1)])
        told.append(f"Left out all that came before the repair of {iso_seconds(baselines.latest.since)}.")
    trainer.notes += told
    try:
        return FirstFit(trainer, trainer.read_recorded(database, selection, progress), baselines)
    except NoHistory as error:
        wait = ["Let it record more, or retract an entry that is wrong: offnominal logbook list"] * bool(told)
        raise NoHistory(" ".join([str(error), *told, *wait])) from None


def fit_all(
    config: Config,
    monitors: tuple[str, ...] = (),
    use: tuple[str, ...] = (),
    skip: tuple[str, ...] = (),
    scheduler: str | None = None,
    who: str = "offnominal",
) -> Iterator[tuple[str, Model | JobFailure]]:
    configured = ConfiguredHistories(config)
    logs: dict[str, EventLogs] = {}

    def prepare(name: str, progress: Progress) -> Job[Model]:
        monitor, histories, asset = config.monitor(name), configured.of(name), asset_name(name)
        if (group := configured_name(name)) not in logs:
            siblings = [each for each in names if configured_name(each) == group]
            logs[group] = EventLogs(monitor, known_assets(config, siblings, histories))
        selection = Selection.parse(use, skip, monitor, logs[group], asset)
        first = first_fit(config, database, name, selection, histories, progress)

        def finish(model: Model) -> Model:
            bundles = Bundles(config.data_dir, name)
            model = first.save(bundles, model)
            with database.writing():
                versions.switch(database, bundles, model.version, who, "fit")
            versions.prune(database, bundles)
            return model

        return Job(first, finish)

    with Database(config.data_dir) as database:
        names = to_fit(config, database, monitors, configured)
        yield from run_each(names, prepare, scheduler, Bar())
