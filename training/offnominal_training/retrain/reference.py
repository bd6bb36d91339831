"""The reference period that a retrain starts from: the current model's, or a baseline declared since."""

from offnominal_agent.config import Config
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.model import FOREVER, Model
from offnominal_agent.errors import UserError
from offnominal_agent.store import origins, training_records, versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import Declared
from offnominal_training.data import retained_data
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.targets import ConfiguredHistories
from offnominal_training.data.time_ranges import Selection
from offnominal_training.fit import first_fit
from offnominal_training.retrain import baseline
from offnominal_training.retrain.rezero import MOST_ANOMALOUS

_BY_CHANCE = 2
"""Anomalies that even a few dozen good frames may hold."""


def starting_reference(
    config: Config,
    database: Database,
    name: str,
    current: Model,
    repair: Declared | None,
    histories: ConfiguredHistories,
) -> Reference | None:
    """None while a declared period has too little history. A repair in the logbook holds nothing up."""
    serving = Bundles.serving(config.data_dir, name)
    model = _before_withdrawn(database, serving, name, current) or current
    stored = retained_data.reference_of(database, serving, model)
    if repair and (stored is None or stored.growing or stored.created < repair.at):
        if taken := baseline.declared(config, database, name, repair, stored, model):
            return taken
        if not (repair.implied or (stored and stored.created == repair.at)):
            return None
    if stored is None:
        stored = _read_again(config, database, name, current, histories)
        baselines = versions.baselines_of(database, serving, current.version)
        retained_data.repair_version(serving, current.version, stored, baselines)
    return stored


def _before_withdrawn(database: Database, bundles: Bundles, name: str, current: Model) -> Model | None:
    """The last model without a withdrawn baseline that the current one has learned, if it is still kept."""
    withdrawn, version = training_records.withdrawn(database, name), current.version
    while (origin := origins.read(bundles, version)) and origin.taken in withdrawn and origin.replaces:
        version = origin.replaces
    is_kept = version in bundles.versions() and origins.reference_file(bundles, version).exists()
    return bundles.load(version) if is_kept and version != current.version else None


def _read_again(
    config: Config, database: Database, name: str, current: Model, histories: ConfiguredHistories
) -> Reference:
    """`history` may have come to name other data, which a person has since rolled back from."""
    lost = f"the reference period of model {current.version} is no longer stored"
    way_out = f"Fit again from good history: offnominal-train fit {name}"
    try:
        until_then = Selection(use=[(-FOREVER, current.report.last)])
        first = first_fit(config, database, name, until_then, histories.of(name), borrows=True)
    except UserError as error:
        raise UserError(f"{lost}, and cannot be read again: {str(error).rstrip('.')}. {way_out}") from None
    steps = first.trainer.reference_steps(first.reference, current)[0]
    anomalies = (first.trainer.predictor(current)(steps) == Verdict.ANOMALY).sum()
    if anomalies > MOST_ANOMALOUS * len(steps) + _BY_CHANCE:
        raise UserError(f"{lost}, and the model alarms on the history that is there now. {way_out}")
    return first.reference
