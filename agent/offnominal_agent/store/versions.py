"""Which of a monitor's models is current, which one a rollback returns to, and which are kept."""

import shutil
from contextlib import suppress
from typing import NamedTuple

from offnominal_agent.config import Monitor
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.errors import Conflict, UserError
from offnominal_agent.store import origins, training_records
from offnominal_agent.store.audit import audit
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import Baselines
from offnominal_agent.text import listed

KEPT = 10


class Switched(NamedTuple):
    version: str
    notes: list[str]
    """What a person should know before the next retrain."""


def rollback_target(database: Database, bundles: Bundles) -> str | None:
    """The model that the current one replaced, or else the latest earlier one that was not refused.

    None also where it replaced the model that an asset shared with its monitor.
    """
    current, stored = bundles.current() or "", bundles.versions()
    gates, origin = training_records.gates(database, bundles.name), origins.read(bundles, current)
    replaced = gates[current].against if current in gates else origin and origin.replaces
    if replaced in stored:
        return replaced
    if bundles.shared and replaced in bundles.shared.versions():
        return None
    earlier = [each for each in stored if each < current and (each not in gates or gates[each].passed)]
    return earlier[-1] if earlier else None


def promote(
    database: Database, bundles: Bundles, monitor: Monitor, version: str, who: str, *, force: bool
) -> Switched:
    gate = training_records.gates(database, bundles.name).get(version)
    if gate and not gate.passed and not force:
        way_out = 'To use it anyway, add --force, or "force": true in the API.'
        raise Conflict(f"{bundles.name}: the gate refused {version}. {gate.reason} {way_out}")
    bundles.load_for(monitor, version)
    is_earlier = version < (bundles.current() or "")
    notes = _restore_records(database, bundles, version, who)
    with database.writing():
        switch(database, bundles, version, who, "rollback" if is_earlier else "promote")
    return Switched(version, notes)


def roll_back(database: Database, bundles: Bundles, monitor: Monitor, who: str) -> Switched:
    current, own = bundles.current(), rollback_target(database, bundles)
    source = bundles if own else bundles.shared
    if not (current and source and source.current()):
        raise UserError(f"{bundles.name} has no earlier model. See them with: offnominal-train models")
    version = source.load_for(monitor, own).version
    notes = _restore_records(database, bundles, own, who)
    with database.writing():
        audit(database, who, "rollback", bundles.name, None, bundles.current(), version)
        bundles.activate(own)
    return Switched(version, notes)


def switch(database: Database, bundles: Bundles, version: str, who: str, action: str) -> None:
    """Call it inside a transaction."""
    audit(database, who, action, bundles.name, None, bundles.current(), version)
    bundles.activate(version)


def baselines_of(database: Database, bundles: Bundles, version: str | None) -> Baselines:
    """Those that stood when it was made. No version is the shared model, which knows none of an asset's."""
    if version is None:
        return Baselines()
    if origin := origins.read(bundles, version):
        return origin.baselines
    standing = training_records.baselines(database, bundles.name)
    with suppress(UserError):
        if standing.latest and standing.latest.at > bundles.described(version).created:
            return Baselines(earlier=standing.earlier)
    return standing


def _restore_records(database: Database, bundles: Bundles, version: str | None, who: str) -> list[str]:
    """It commits before the pointer moves: no crash leaves a bad baseline waiting for the good model."""
    with database.writing():
        leaving = bundles.current()
        standing = training_records.baselines(database, bundles.name)
        learned, wanted = baselines_of(database, bundles, leaving), baselines_of(database, bundles, version)
        if standing.latest and standing.latest != learned.latest:
            wanted = wanted.then(standing.latest)
        wanted = _as_the_logbook_stands(database, bundles.name, wanted, standing, learned)
        training_records.restore_baselines(database, bundles.name, wanted, who)

    notes = []
    if standing.latest and standing.latest != wanted.latest:
        notes.append(
            f"The baseline from {iso_seconds(standing.latest.since)} is withdrawn, since this model was made"
            " without it. Its repair stays in the logbook. If that baseline was right, declare it again."
        )
    normal = {each.version: each.normal for each in training_records.gates(database, bundles.name).values()}
    if unlearned := set(normal.get(leaving or "", [])) - set(normal.get(version or "", [])):
        notes.append(
            f"A later retrain will again learn {listed([f'episode {each}' for each in sorted(unlearned)])}"
            " as normal. Change any label that is wrong."
        )
    return notes


def _as_the_logbook_stands(
    database: Database, name: str, wanted: Baselines, standing: Baselines, learned: Baselines
) -> Baselines:
    """No choice of model brings back a repair that was retracted, or loses one that was recorded late."""
    if wanted.latest and wanted.latest.at in training_records.withdrawn(database, name):
        return standing
    late, retracted = {*standing.earlier} - {*learned.repairs}, {*learned.earlier} - {*standing.repairs}
    return wanted.with_earlier(({*wanted.earlier} | late) - retracted)


def prune(database: Database, bundles: Bundles) -> None:
    """Keeps the latest versions, the current one, and the one that a rollback returns to."""
    with database.writing():
        wanted = bundles.current(), rollback_target(database, bundles)
        for version in bundles.versions()[:-KEPT]:
            if version not in wanted:
                # Without this file it is no version, however far the rest gets.
                (bundles.folder / version / "model.json").unlink()
                shutil.rmtree(bundles.folder / version)
                training_records.forget_gate(database, bundles.name, version)
        origins.sweep(bundles, wanted)
