"""What a fit or a retrain came to, for people and for programs."""

from typing import Any

from offnominal_agent.config import Config, Duration, configured_name
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.timestamps import iso, iso_seconds
from offnominal_agent.errors import UserError
from offnominal_agent.store import training_records
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.text import listed


def describe(name: str, model: Model) -> list[str]:
    report, layout = model.report, model.layout
    lines = [f"Learned from {report.steps:,} {'frames' if model.inputs == 'frames' else 'steps'}."]
    if model.inputs != "frames":
        span = f"from {iso_seconds(report.first)} to {iso_seconds(report.last)}"
        lines = [
            f"Learned from {report.steps:,} steps, {Duration(layout.period / SECOND)} apart, {span}.",
            f"{len(layout.channels)} channels: {listed(layout.channels, 20)}",
        ]
    title = f"{name}: model {model.version} ({' and '.join(model.settings['detector'])})"
    return [title, *(f"  {line}" for line in [*lines, *report.lines])]


def summary(name: str, model: Model) -> dict[str, Any]:
    return {
        "monitor": name,
        "version": model.version,
        "created": iso(model.created),
        "detector": model.settings["detector"],
        "channels": model.layout.channels,
        "steps": model.report.steps,
        "first": iso(model.report.first),
        "last": iso(model.report.last),
        "limits": [baseline.limits for baseline in model.mode_models],
        "report": model.report.lines,
    }


def describe_retrain(
    name: str, fact: training_records.Retrain, gate: training_records.GateResult | None
) -> list[str]:
    if fact.outcome == "promoted":
        title = f"{name}: promoted {fact.version}. {fact.reason}"
    elif gate:
        title = f"{name}: kept the current model. The gate refused {gate.version}."
    else:
        title = f"{name}: kept the current model. {fact.reason}"
    if gate is None:
        return [title]
    normal, faults = (", ".join(map(str, episodes)) or "none" for episodes in (gate.normal, gate.faults))
    return [
        title,
        f"  Episodes learned as normal: {normal}. Tested as faults: {faults}.",
        *(f"  {'ok  ' if check.passed else 'FAIL'}  {check.name}: {check.detail}" for check in gate.checks),
    ]


def retrain_summary(
    name: str, fact: training_records.Retrain, gate: training_records.GateResult | None
) -> dict[str, Any]:
    return {
        "monitor": name,
        "outcome": fact.outcome,
        "version": fact.version,
        "reason": fact.reason,
    } | _gated(gate)


def stored_models(config: Config, database: Database, monitors: tuple[str, ...]) -> list[dict[str, Any]]:
    for name in monitors:
        config.monitor(name)
    wanted = set(monitors or config.monitors)
    names = {name for name in Bundles.names(config.data_dir) if {name, configured_name(name)} & wanted}
    found = []
    for bundles in (Bundles(config.data_dir, name) for name in sorted(names | wanted)):
        gates, current = training_records.gates(database, bundles.name), bundles.current()
        for version in bundles.versions():
            gate = gates.get(version)
            reason = gate.reason if gate else "Fitted from history."
            status = "refused" if gate and not gate.passed else "stored"
            try:
                described = summary(bundles.name, bundles.load(version))
            except UserError as error:
                described, status, reason = (
                    {"monitor": bundles.name, "version": version},
                    "damaged",
                    str(error),
                )
            standing = {"current": version == current, "status": "current" if version == current else status}
            found.append(described | standing | {"reason": reason} | _gated(gate))
    return found


def _gated(gate: training_records.GateResult | None) -> dict[str, Any]:
    if gate is None:
        return {"checks": [], "normal": [], "faults": []}
    return {"checks": gate.checks, "normal": gate.normal, "faults": gate.faults}
