"""What a fit or a retrain came to, for people and for programs."""

from typing import Any

from offnominal_agent.config import Config, Monitor, asset_name, configured_name
from offnominal_agent.core.model import Model
from offnominal_agent.core.topics import Topics
from offnominal_agent.files.paths import by_number
from offnominal_agent.queries import models, next_steps
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.training_records import GateResult, Retrain
from offnominal_agent.text import listed

_GATED = ("checks", "normal", "faults")


def describe(name: str, monitor: Monitor, model: Model) -> list[str]:
    from offnominal_training.kinds import trainer_for

    lines = trainer_for(monitor, name).describe(model)
    title = f"{name}: model {model.version} ({' and '.join(model.settings['detector'])})"
    return [title, *(f"  {line}" for line in [*lines, *model.report.lines])]


def describe_other_assets(config: Config, monitors: list[str]) -> list[str]:
    """What becomes of an asset that has no model of its own."""
    lines = []
    for name in (name for name in monitors if Topics(config.monitor(name)).per_asset):
        own = [asset_name(each) for each in Bundles.names(config.data_dir) if each.startswith(f"{name}.")]
        if own:
            lines.append(
                f"{name}: these assets have models of their own: {listed(sorted(own, key=by_number), 20)}."
            )
        others = "any other asset" if own else "every asset"
        if shared := Bundles(config.data_dir, name).current():
            lines.append(f"{name}: {others} is scored with the shared model {shared}.")
        else:
            lines.append(
                f"{name}: {others} is recorded but not scored, until `offnominal-train fit {name}.ASSET`"
                " or a retrain learns from its recording."
            )
    return lines


def describe_retrain(name: str, result: Retrain, gate: GateResult | None) -> list[str]:
    if result.outcome == "failed":
        title = f"{name}: {result.reason}"
    elif result.outcome == "promoted":
        title = f"{name}: promoted {result.version}, which is now in use. {result.reason}"
    elif gate:
        title = f"{name}: kept the current model. The gate refused {gate.version}. {result.reason}"
    else:
        title = f"{name}: kept the current model. {result.reason}"
    lines = [title]
    if gate:
        normal, faults = (", ".join(map(str, each)) or "none" for each in (gate.normal, gate.faults))
        lines.append(f"  Episodes learned as normal: {normal}. Tested as faults: {faults}.")
        lines += [
            f"  {'ok  ' if each.passed else 'FAIL'}  {each.name}: {each.detail}" for each in gate.checks
        ]
    return lines + [f"  Next: {step}" for step in _advice(name, result)]


def retrain_summary(name: str, result: Retrain, gate: GateResult | None) -> dict[str, Any]:
    return {
        "monitor": name,
        "outcome": result.outcome,
        "version": result.version,
        "reason": result.reason,
        "advice": _advice(name, result),
    } | {key: getattr(gate, key, []) for key in _GATED}


def _advice(name: str, result: Retrain) -> list[str]:
    return next_steps.in_terminal(result.next_steps, name, result.version)


def stored_models(config: Config, database: Database, monitors: tuple[str, ...]) -> list[dict[str, Any]]:
    for name in monitors:
        config.monitor(name)
    wanted = set(monitors or config.monitors)
    names = {name for name in Bundles.names(config.data_dir) if {name, configured_name(name)} & wanted}
    found: list[dict[str, Any]] = []
    for bundles in (Bundles(config.data_dir, name) for name in sorted(names | wanted)):
        current = bundles.current()
        for fields in models.stored(database, bundles, verify=True):
            gate, problem, is_current = (
                fields.pop("gate"),
                fields.pop("problem"),
                fields["version"] == current,
            )
            status = "damaged" if problem else "refused" if gate and not gate["passed"] else "stored"
            fields |= {"current": is_current, "status": "current" if is_current else status}
            fields["reason"] = problem or (gate["reason"] if gate else "Fitted from history.")
            found.append(
                {"monitor": bundles.name} | fields | {key: gate[key] if gate else [] for key in _GATED}
            )
    return found
