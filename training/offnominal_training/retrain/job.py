"""`retrain`: what is read before each monitor's fitting, and what is stored after it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.store import origins, training_records, versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.files import locked
from offnominal_agent.store.training_records import (
    Baselines,
    Check,
    GateResult,
    LabelConflict,
    Outcome,
    Retrain,
)
from offnominal_detectors.contract import Progress
from offnominal_training.data import retained_data, zeros
from offnominal_training.data.learnable import recorded_episodes
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.targets import ConfiguredHistories, in_use
from offnominal_training.data.time_ranges import Selection
from offnominal_training.executor import Job, JobFailure, guarded, run_each
from offnominal_training.fit import FirstFit, first_fit
from offnominal_training.kinds import trainer_for
from offnominal_training.progress import Bar
from offnominal_training.retrain import advice, drift, rezero
from offnominal_training.retrain.candidates import Candidate, LabelChanges, best_candidate, is_due, split
from offnominal_training.retrain.dataset import RetrainData, build_dataset
from offnominal_training.retrain.gate import episodes_named
from offnominal_training.retrain.reference import starting_reference

_UNVOUCHED = "The new history departs from the reference period, and no label vouches for it."
_NOTHING_NEW = (
    "There is nothing new to learn: no new label that it can use, and too little new normal history."
)


def retrain_all(
    config: Config,
    monitors: tuple[str, ...] = (),
    scheduler: str | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Iterator[tuple[str, Retrain, GateResult | None]]:
    """It waits for any other retrain of this data folder to end."""
    with Database(config.data_dir) as database, locked(config.data_dir / "retrain.lock", on_wait):
        histories = ConfiguredHistories(config)
        waiting = in_use(config, database, monitors, histories)
        try:
            for name, outcome in run_each(
                waiting.copy(), partial(prepare, config, database, histories=histories), scheduler, Bar()
            ):
                waiting.remove(name)
                if isinstance(outcome, JobFailure):
                    yield name, record(database, name, "failed", outcome.reason), None
                    continue
                guarded(partial(drift.refresh, config, database, name))
                yield name, outcome, training_records.gates(database, name).get(outcome.version or "")
        except UserError as error:
            for name in waiting:
                record(database, name, "failed", str(error))
            raise


def prepare(
    config: Config,
    database: Database,
    name: str,
    progress: Progress,
    histories: ConfiguredHistories | None = None,
) -> Job[Retrain]:
    monitor, serving = config.monitor(name), Bundles.serving(config.data_dir, name)
    own = Bundles(config.data_dir, name)
    histories = histories or ConfiguredHistories(config)
    if serving.current() is None:
        first = first_fit(config, database, name, Selection(), histories.of(name), progress, borrows=True)
        return Job(first, partial(_install_first, database, own, first))

    current = serving.load_for(monitor)
    found = recorded_episodes(database, name)
    baselines = training_records.baselines(database, name)
    repair = baselines.latest
    fixed = starting_reference(config, database, name, current, repair, histories)
    if fixed is None:
        assert repair is not None
        reason = advice.on_unusable_baseline(found, repair.since, repair.until)
        return Job.done(record(database, name, "kept", reason))
    data = build_dataset(database, trainer_for(monitor, name), current, fixed, own, progress)

    gates = training_records.gates(database, name)
    last = _last_tried(own, gates.values(), fixed)
    conflicts = _standing_conflicts(data, gates.get(current.version), last)
    data = data.without([each.normal for each in conflicts])
    changes = _label_changes(data, fixed, gates.get(current.version), last)
    obstacles = advice.on_conflicts(conflicts) + advice.on_open_episodes(found)
    if not is_due(changes, split(data)[0], current):
        return Job.done(record(database, name, "kept", _why_not_due(obstacles, last)))
    storer = _Storer(database, own, serving, data, fixed, baselines, changes, conflicts, obstacles)
    return Job(partial(best_candidate, data, changes), storer.store)


def record(database: Database, name: str, outcome: Outcome, reason: str) -> Retrain:
    result = Retrain(at=now(), outcome=outcome, reason=reason)
    with database.writing():
        training_records.write(database, name, result)
    return result


def _install_first(database: Database, bundles: Bundles, first: FirstFit, model: Model) -> Retrain:
    with database.writing():
        if bundles.current():
            result = Retrain(at=now(), outcome="kept", reason="A model was fitted while this retrain ran.")
        else:
            version = first.save(bundles, model).version
            versions.switch(database, bundles, version, "offnominal", "fit")
            result = Retrain(at=now(), outcome="promoted", reason="It had no model.", version=version)
        training_records.write(database, bundles.name, result)
    return result


def _last_tried(own: Bundles, gates: Iterable[GateResult], fixed: Reference) -> GateResult | None:
    """The latest candidate of this reference period. Those of one that was rolled back from do not count."""

    def is_of_it(gate: GateResult) -> bool:
        origin = origins.read(own, gate.version)
        return origin.taken == fixed.created if origin else gate.at > fixed.created

    return max(filter(is_of_it, gates), key=lambda gate: gate.at, default=None)


def _standing_conflicts(
    data: RetrainData, of_current: GateResult | None, last: GateResult | None
) -> list[LabelConflict]:
    """Those found earlier whose labels are unchanged, and that no forced promotion has overruled."""
    unlearned = data.normal.keys() - set(of_current.normal if of_current else [])
    return [
        each
        for each in (last.conflicts if last else [])
        if each.normal in unlearned and data.faults.keys() >= set(each.faults)
    ]


def _why_not_due(obstacles: list[str], last: GateResult | None) -> str:
    sentences = obstacles or [_NOTHING_NEW]
    if last is None or last.passed:
        return " ".join(sentences)
    return " ".join([*sentences, f"The last candidate was refused. {_failures(last.checks)}"])


def _failures(checks: list[Check]) -> str:
    return " ".join(check.detail for check in checks if not check.passed)


def _label_changes(
    data: RetrainData, fixed: Reference, of_current: GateResult | None, last: GateResult | None
) -> LabelChanges:
    normal, faults = list(data.normal), list(data.faults)
    learned = set(of_current.normal if of_current else [])
    tried = (
        last
        and (last.normal, last.reference) == (normal, fixed.last)
        and (last.passed or last.faults == faults)
    )
    return LabelChanges(
        new_normal_ids=[episode for episode in normal if episode not in learned],
        withdrawn=bool(learned - set(normal)),
        baseline=fixed.declared and (of_current is None or of_current.reference != fixed.last),
        untried=not tried,
        history_after=last.through if last else fixed.last,
    )


@dataclass(frozen=True)
class _Storer:
    database: Database
    own: Bundles
    serving: Bundles
    data: RetrainData
    fixed: Reference
    baselines: Baselines
    changes: LabelChanges
    conflicts: list[LabelConflict]
    """Found by earlier retrains. `data` lacks their normal episodes."""
    obstacles: list[str]

    def store(self, candidate: Candidate | None) -> Retrain:
        database, own, data = self.database, self.own, self.data
        if candidate is None:
            return record(database, own.name, "kept", " ".join([_UNVOUCHED, *self.obstacles]))
        if self.serving.current() != data.current.version:
            return record(database, own.name, "kept", "The model was changed while this retrain ran.")
        against = data.current.version
        if candidate.passed and own.name != self.serving.name:
            against = self._copy_shared_model()
        version = retained_data.save_version(
            own, candidate.model, self.fixed, self.baselines, against
        ).version
        conflicts = self.conflicts + candidate.conflicts
        gate = GateResult(
            at=now(),
            version=version,
            against=against,
            passed=candidate.passed,
            reason=" ".join([self._reason(candidate), *advice.on_conflicts(conflicts)]),
            checks=candidate.checks,
            normal=candidate.learned,
            faults=list(data.faults),
            reference=self.fixed.last,
            through=candidate.through,
            conflicts=conflicts,
            offsets=zeros.total(self.fixed.rezeros),
        )
        result = Retrain(
            at=gate.at, outcome="promoted" if gate.passed else "kept", reason=gate.reason, version=version
        )
        with database.writing():
            training_records.write(database, own.name, gate)
            training_records.write(database, own.name, result)
            if gate.passed:
                versions.switch(database, own, version, "offnominal", "promote")
        versions.prune(database, own)
        return result

    def _copy_shared_model(self) -> str:
        """An asset leaves it here, and needs a way back that later fits of its monitor do not move."""
        shared = self.data.current
        reference = retained_data.reference_of(self.database, self.serving, shared)
        if reference is None:
            return shared.version
        baselines = Baselines(earlier=self.baselines.earlier) if self.fixed.declared else self.baselines
        return retained_data.save_version(self.own, shared, reference, baselines, shared.version).version

    def _reason(self, candidate: Candidate) -> str:
        if not candidate.passed:
            return _failures(candidate.checks)
        changes = self.changes
        normal = [episode for episode in changes.new_normal_ids if episode in candidate.learned]
        learned = [f"{episodes_named(normal)}, labelled normal"] if normal else []
        learned += ["the new baseline"] if changes.baseline else []
        learned += ["the labels as they now stand"] if changes.withdrawn and not learned else []
        reason = f"It learned from {' and '.join(learned) or 'new normal history'}, and passed every check."
        if changes.baseline:
            return f"{reason} {rezero.describe(self.fixed, self.data.trainer.monitor)}"
        return reason
