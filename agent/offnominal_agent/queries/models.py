"""A monitor's models and what training has found out about them."""

from typing import Any

import msgspec

from offnominal_agent.core.timestamps import iso
from offnominal_agent.store import training_records
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.web.context import RequestContext


def describe(context: RequestContext, name: str) -> dict[str, Any]:
    """Versions come newest first."""
    database, bundles = context.database, Bundles(context.config.data_dir, name)
    gates, current = training_records.gates(database, name), bundles.current()
    drift = training_records.read(database, name, training_records.Drift)
    serving = Bundles.serving(context.config.data_dir, name).name
    return {
        "monitor": name,
        "current": current,
        "shared_from": None if serving == name else serving,
        "retraining": context.retrains.running == name,
        "retrain_failure": context.retrains.failures.get(name),
        "last_retrain": _fact(training_records.read(database, name, training_records.Retrain)),
        "drift": _fact(drift) if drift and drift.version == current else None,
        "baseline": _fact(training_records.read(database, name, training_records.Declared)),
        "versions": [
            _version(bundles, version) | {"gate": _fact(gates.get(version))}
            for version in reversed(bundles.versions())
        ],
    }


def _version(bundles: Bundles, version: str) -> dict[str, Any]:
    try:
        model = bundles.described(version)
    except (OSError, ValueError) as error:
        return {"version": version, "problem": f"it cannot be read: {error}"}
    return {
        "version": version,
        "problem": None,
        "created": iso(model.created),
        "detector": model.settings["detector"],
        "steps": model.report.steps,
        "first": iso(model.report.first),
        "last": iso(model.report.last),
        "report": model.report.lines,
    }


def _fact(fact: training_records.TrainingRecord | None) -> dict[str, Any] | None:
    if fact is None:
        return None
    fields = msgspec.structs.asdict(fact)
    times = ("at", "since", "until", "reference", "through")
    return fields | {name: iso(fields[name]) for name in times if name in fields}
