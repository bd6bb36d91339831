"""A monitor's models, and what training has found out about them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from offnominal_agent.config import Config, asset_name, configured_name
from offnominal_agent.core.model import Model
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.queries import next_steps
from offnominal_agent.store import history, training_records
from offnominal_agent.store.bundles import Bundles, Described
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import Declared, Drift, Retrain, TrainingRecord


def with_assets(config: Config) -> list[str]:
    """The monitors, and then those of their assets that have models of their own."""
    assets = [name for name in Bundles.names(config.data_dir) if configured_name(name) in config.monitors]
    return list(dict.fromkeys([*config.monitors, *assets]))


def assets_of(config: Config, database: Database) -> dict[str, list[str]]:
    """By monitor, the assets that a retrain or a baseline of it takes one by one."""
    found: dict[str, list[str]] = {}
    for name in sorted({*history.monitors(database), *Bundles.names(config.data_dir)}):
        if asset_name(name):
            found.setdefault(configured_name(name), []).append(name)
    return found


def current_drift(findings: Mapping[str, Drift], name: str, version: str | None) -> Drift | None:
    """A finding about a model that has since been replaced no longer holds. Each asset has its own."""
    drift = findings.get(name)
    return drift if drift and drift.version == version else None


def overview(config: Config, database: Database, names: list[str]) -> list[dict[str, Any]]:
    drifts, retrains = (
        training_records.read_all(database, Drift),
        training_records.read_all(database, Retrain),
    )
    baselines, found = training_records.read_all(database, Declared), []
    for name in names:
        serving = Bundles.serving(config.data_dir, name)
        version, is_own = serving.current(), serving.name == name
        found.append(
            {
                "monitor": name,
                "current": version if is_own else None,
                "shared_from": None if is_own else serving.name,
                "last_retrain": _outcome(retrains[name], version) if name in retrains else None,
                "baseline": _shown(baselines.get(name)),
                "drift": _shown(current_drift(drifts, name, version)),
            }
        )
    return found


def details(config: Config, database: Database, name: str) -> dict[str, Any]:
    """Versions come newest first. For a monitor with assets, the last retrain and baseline are of those."""
    found = overview(config, database, [name])[0]
    assets = overview(config, database, assets_of(config, database).get(name, []))
    for key in ("last_retrain", "baseline"):
        if records := [each[key] | {"monitor": each["monitor"]} for each in assets if each[key]]:
            found[key] = max(records, key=lambda each: datetime.fromisoformat(each["at"]))
    return found | {
        "assets": assets,
        "versions": stored(database, Bundles(config.data_dir, name))[::-1],
    }


def _outcome(retrain: Retrain, current: str | None) -> dict[str, Any]:
    """With its `standing`: what has come of it since. Its advice holds only while that is nothing."""
    standing: str = retrain.outcome
    if retrain.outcome == "promoted" and current != retrain.version:
        standing = "replaced" if (current or "") > (retrain.version or "") else "rolled_back"
    elif retrain.outcome == "kept" and retrain.version:
        standing = "forced" if current == retrain.version else "refused"
    steps = [] if standing in ("replaced", "rolled_back", "forced") else retrain.next_steps
    return {
        "at": iso(retrain.at),
        "outcome": retrain.outcome,
        "standing": standing,
        "reason": retrain.reason,
        "version": retrain.version,
        "advice": next_steps.on_page(steps),
    }


def stored(database: Database, bundles: Bundles, *, verify: bool = False) -> list[dict[str, Any]]:
    """Oldest first. To `verify` each checksum is slow for a camera's models."""
    gates, found = training_records.gates(database, bundles.name), []
    for version in bundles.versions():
        try:
            fields = summary(bundles.load(version) if verify else bundles.described(version)) | {
                "problem": None
            }
        except UserError as error:
            fields = {"problem": str(error)}
        found.append(fields | {"version": version, "gate": _shown(gates.get(version))})
    return found


def summary(model: Model | Described) -> dict[str, Any]:
    return {
        "version": model.version,
        "created": iso(model.created),
        "detector": model.settings["detector"],
        "channels": model.layout.channels,
        "steps": model.report.steps,
        "first": iso(model.report.first),
        "last": iso(model.report.last),
        "limits": [each.limits for each in model.mode_models],
        "report": model.report.lines,
    }


def _shown(record: TrainingRecord | None) -> dict[str, Any] | None:
    if record is None:
        return None
    fields = msgspec.structs.asdict(record)
    times = ("at", "since", "until", "reference", "through")
    fields |= {name: list(map(iso, fields[name] or [])) for name in ("repairs", "missed") if name in fields}
    return fields | {name: iso(fields[name]) for name in times if name in fields}
