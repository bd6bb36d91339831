"""Which of a monitor's models is current, which one a rollback returns to, and which are kept."""

import shutil

from offnominal_agent.config import Monitor
from offnominal_agent.errors import Conflict, UserError
from offnominal_agent.store import training_records
from offnominal_agent.store.audit import audit
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database

KEPT = 10


def rollback_target(database: Database, bundles: Bundles) -> str | None:
    """The model that the current one replaced, or else the latest earlier one that was not refused."""
    current, stored, gates = (
        bundles.current() or "",
        bundles.versions(),
        training_records.gates(database, bundles.name),
    )
    if current in gates and gates[current].against in stored:
        return gates[current].against
    earlier = [each for each in stored if each < current and (each not in gates or gates[each].passed)]
    return earlier[-1] if earlier else None


def promote(
    database: Database, bundles: Bundles, monitor: Monitor, version: str, who: str, *, force: bool
) -> None:
    gate = training_records.gates(database, bundles.name).get(version)
    if gate and not gate.passed and not force:
        way_out = 'To use it anyway, add --force, or "force": true in the API.'
        raise Conflict(f"{bundles.name}: the gate refused {version}. {gate.reason} {way_out}")
    bundles.load_for(monitor, version)
    with database.writing():
        is_earlier = version < (bundles.current() or "")
        switch(database, bundles, version, who, "rollback" if is_earlier else "promote")


def roll_back(database: Database, bundles: Bundles, monitor: Monitor, who: str) -> str:
    with database.writing():
        version = rollback_target(database, bundles)
        if version is None:
            raise UserError(f"{bundles.name} has no earlier model. See them with: offnominal-train models")
        bundles.load_for(monitor, version)
        switch(database, bundles, version, who, "rollback")
    return version


def switch(database: Database, bundles: Bundles, version: str, who: str, action: str) -> None:
    """Call it inside a transaction."""
    audit(database, who, action, bundles.name, None, bundles.current(), version)
    bundles.activate(version)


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
