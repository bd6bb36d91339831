"""`retrain`: what is read before each monitor's fitting, and what is stored after it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.core.model import Model
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.errors import UserError
from offnominal_agent.store import history, origins, training_records, versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.files import locked
from offnominal_agent.store.training_records import (
    Baselines,
    GateResult,
    LabelConflict,
    Outcome,
    Retrain,
)
from offnominal_detectors.contract import FEWEST_FAULTS, Progress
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
from offnominal_training.retrain.advice import Finding
from offnominal_training.retrain.candidates import Candidate, LabelChanges, best_candidate, is_due, split
from offnominal_training.retrain.dataset import RetrainData, build_dataset
from offnominal_training.retrain.gate import episodes_named
from offnominal_training.retrain.reference import starting_reference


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
                    yield name, record(database, name, "failed", Finding(outcome.reason, "failed")), None
                    continue
                guarded(partial(drift.refresh, config, database, name))
                yield name, outcome, training_records.gates(database, name).get(outcome.version or "")
        except UserError as error:
            for name in waiting:
                record(database, name, "failed", Finding(str(error), "failed"))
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
        unusable = advice.on_unusable_baseline(found, repair, history.source_now(database, name))
        return Job.done(record(database, name, "kept", unusable))
    data = build_dataset(database, trainer_for(monitor, name), current, fixed, own, progress)

    gates = training_records.gates(database, name)
    of_current, last = gates.get(current.version), _last_tried(own, gates.values(), fixed, current)
    conflicts = _standing_conflicts(data, of_current, last)
    data = data.without([each.normal for each in conflicts])
    learned = versions.baselines_of(database, serving, current.version)
    logged = _Logged(baselines.repairs, list(data.missed))
    known = _Logged.of(of_current, learned.repairs)
    is_tried = _Logged.of(last, learned.repairs) == logged
    changes = _label_changes(data, fixed, of_current, last if is_tried else None, logbook=logged != known)

    remarks = [advice.STILL_LEARNED] if fixed.created in training_records.withdrawn(database, name) else []
    if repair and fixed.created < repair.at:
        remarks.append(advice.on_waiting_repair(repair))
        baselines = learned
    obstacles = advice.on_conflicts(conflicts) + advice.on_short_episodes(data)
    obstacles += advice.on_open_episodes(found) + remarks
    if not is_due(changes, split(data)[0], current):
        return Job.done(record(database, name, "kept", *_why_not_due(obstacles, last, current)))
    storer = _Storer(
        database, own, serving, data, fixed, baselines, changes, conflicts, obstacles, remarks, logged, known
    )
    return Job(partial(best_candidate, data, changes), storer.store)


class _Logged(NamedTuple):
    """The times of the logbook's entries that count."""

    repairs: list[int]
    missed: list[int]

    @classmethod
    def of(cls, gate: GateResult | None, repairs: list[int]) -> "_Logged":
        """As a model knew them. `repairs` are those of its origin, for one whose gate does not say."""
        return cls(repairs, []) if gate is None or gate.repairs is None else cls(gate.repairs, gate.missed)


def record(database: Database, name: str, outcome: Outcome, *findings: Finding) -> Retrain:
    result = _result(outcome, findings)
    with database.writing():
        training_records.write(database, name, result)
    return result


def _result(outcome: Outcome, findings: Sequence[Finding], version: str | None = None) -> Retrain:
    steps = list(dict.fromkeys(each.next_step for each in findings if each.next_step))
    return Retrain(
        at=now(), outcome=outcome, reason=advice.words(findings), version=version, next_steps=steps
    )


def _install_first(database: Database, bundles: Bundles, first: FirstFit, model: Model) -> Retrain:
    with database.writing():
        if bundles.current():
            result = _result("kept", [Finding("A model was fitted while this retrain ran.", "retry")])
        else:
            version = first.save(bundles, model).version
            versions.switch(database, bundles, version, "offnominal", "fit")
            result = _result("promoted", [Finding("It had no model.", "wait")], version)
        training_records.write(database, bundles.name, result)
    return result


def _last_tried(
    own: Bundles, gates: Iterable[GateResult], fixed: Reference, current: Model
) -> GateResult | None:
    """The latest candidate of this reference period. Those of one that was rolled back from do not count.

    Nor do those from before the current model, to whose reference a retracted repair returns.
    """

    def is_of_it(gate: GateResult) -> bool:
        origin = origins.read(own, gate.version)
        is_same = origin.taken == fixed.created if origin else gate.at > fixed.created
        return is_same and gate.version >= current.version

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


def _why_not_due(obstacles: list[Finding], last: GateResult | None, current: Model) -> list[Finding]:
    if last is None or last.passed or last.version == current.version:
        return obstacles or [advice.NOTHING_NEW]
    findings = obstacles or [advice.NOTHING_NEW._replace(next_step=None)]
    return [*findings, Finding("The last candidate was refused."), *advice.on_refusal(last.checks)]


def _label_changes(
    data: RetrainData,
    fixed: Reference,
    of_current: GateResult | None,
    last: GateResult | None,
    *,
    logbook: bool,
) -> LabelChanges:
    normal, faults = list(data.normal), list(data.faults)
    learned = set(of_current.normal if of_current else [])
    offered = of_current.faults if of_current else []
    is_enough = len(faults) >= FEWEST_FAULTS or data.current.is_taught
    new_faults = data.trainer.learns_faults and is_enough and faults != offered
    tried = (
        last
        and (last.normal, last.reference) == (normal, fixed.last)
        and ((last.passed and not new_faults) or last.faults == faults)
    )
    return LabelChanges(
        new_normal_ids=[episode for episode in normal if episode not in learned],
        withdrawn=bool(learned - set(normal)) or bool(of_current and of_current.reference > fixed.last),
        baseline=fixed.declared and (of_current is None or of_current.reference != fixed.last),
        untried=not tried,
        history_after=last.through if last else fixed.last,
        logbook=logbook,
        faults=new_faults,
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
    obstacles: list[Finding]
    """What may explain that there is no candidate."""
    remarks: list[Finding]
    """What is to be said of any candidate."""
    logged: _Logged
    known: _Logged
    """To the current model."""

    def store(self, candidate: Candidate | None) -> Retrain:
        database, own, data = self.database, self.own, self.data
        if candidate is None:
            return record(database, own.name, "kept", advice.UNVOUCHED, *self.obstacles)
        if self.serving.current() != data.current.version:
            changed = Finding("The model was changed while this retrain ran.", "retry")
            return record(database, own.name, "kept", changed)
        against = data.current.version
        if candidate.passed and own.name != self.serving.name:
            against = self._copy_shared_model()
        version = retained_data.save_version(
            own, candidate.model, self.fixed, self.baselines, against
        ).version
        conflicts = self.conflicts + candidate.conflicts
        findings = self._learned(candidate) if candidate.passed else advice.on_refusal(candidate.checks)
        findings += advice.on_missed_failures(data, candidate.checks)
        findings += advice.on_conflicts(conflicts) + self.remarks
        result = _result("promoted" if candidate.passed else "kept", findings, version)
        gate = GateResult(
            at=result.at,
            version=version,
            against=against,
            passed=candidate.passed,
            reason=result.reason,
            checks=candidate.checks,
            normal=candidate.learned,
            faults=list(data.faults),
            reference=self.fixed.last,
            through=candidate.through,
            conflicts=conflicts,
            offsets=zeros.total(self.fixed.rezeros),
            repairs=self.logged.repairs,
            missed=self.logged.missed,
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

    def _learned(self, candidate: Candidate) -> list[Finding]:
        changes, fixed, logged, known = self.changes, self.fixed, self.logged, self.known
        normal = [episode for episode in changes.new_normal_ids if episode in candidate.learned]
        latest = self.baselines.latest
        is_of_baseline = latest is not None and latest.at == fixed.created
        is_new = logged.repairs[-1:] != known.repairs[-1:] or (changes.withdrawn and fixed.growing)
        takes_baseline = is_of_baseline and (changes.baseline or is_new)
        sources = [f"{episodes_named(normal)}, labelled normal"] if normal else []
        if changes.faults and candidate.model.is_taught:
            sources.append(f"{episodes_named(list(self.data.faults))}, labelled fault")
        if takes_baseline and latest:
            sources.append(
                f"the repair of {iso_seconds(latest.since)}" if latest.implied else "the new baseline"
            )
        if changes.logbook and not takes_baseline:
            sources.append("the logbook as it now stands")
        if (changes.withdrawn or (changes.faults and self.data.current.is_taught)) and not sources:
            sources.append("the labels as they now stand")
        sources = sources or ["new normal history"]
        findings = [Finding(f"It learned from {' and '.join(sources)}, and passed every check.", "carry_on")]
        if takes_baseline:
            moved = rezero.describe(fixed, self.data.trainer.monitor)
            findings.append(Finding(moved, "date_repair" if fixed.unmoved == "unrecorded" else None))
            if fixed.growing and fixed.offsets is None:
                findings.append(advice.UNFINISHED)
        return findings
