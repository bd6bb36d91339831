"""Each monitor as people see it: what the agent says of it, and what the database holds."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from offnominal_agent.config import Config, Monitor, configured_name
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import Missing
from offnominal_agent.queries import attention
from offnominal_agent.queries.models import current_drift
from offnominal_agent.queries.status import WATCHING, AgentStatus, MonitorStatus
from offnominal_agent.store import checkpoints, episodes, shelving, training_records
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database

Standing = Literal["anomaly", "unknown", "changed", "review", "degraded", "normal"]
STANDINGS: tuple[Standing, ...] = ("anomaly", "unknown", "changed", "review", "degraded", "normal")
"""Most urgent first. Every state in which a monitor gives no verdicts is "unknown"."""


class MonitorView(Struct, frozen=True, kw_only=True):
    name: str
    state: str
    standing: str
    alarm: bool
    """Whether an alarm is open and not shelved, even if the machine has since stopped."""
    attention: float
    attention_reason: str
    detail: str
    problem: str | None
    score: float | None
    limits: Limits | None
    last_sample: str | None
    model: str | None
    model_created: str | None
    open: dict[str, int]
    changes: list[str]
    waiting: dict[str, int]
    shelved_until: str | None
    retrain_due: str | None
    """Why, if it is."""
    notes: list[str]


def require(config: Config, database: Database, name: str, live: Iterable[MonitorStatus] = ()) -> Monitor:
    """The settings of a monitor in the config, or of an asset that has been seen or has a model."""
    monitor = config.monitor(name)
    is_seen = name in config.monitors or any(each.name == name for each in live)
    if not (is_seen or checkpoints.is_known(database, name) or name in Bundles.names(config.data_dir)):
        raise Missing(f'there is no monitor "{name}". Its monitor has seen no asset of that name.')
    return monitor


def views(agent: AgentStatus, database: Database) -> list[MonitorView]:
    """Most urgent first."""
    waiting, shelved = episodes.waiting(database), shelving.shelved(database)
    drifts = training_records.read_all(database, training_records.Drift)
    shared = {each.name: each.notes for each in agent.monitors if each.state == "assets"}

    def view(status: MonitorStatus) -> MonitorView:
        name, drift = status.name, current_drift(drifts, status.name, status.model)
        # The supervisor may have taken the verdict away since the worker judged it.
        score, reason = attention.judged(status)
        if (status.attention or 0) >= score:
            score, reason = status.attention or 0, status.attention_reason
        until = shelving.until(shelved, name)
        return MonitorView(
            alarm=until is None and (status.state == "anomaly" or status.open.get("anomaly", 0) > 0),
            attention=score,
            attention_reason=reason,
            name=name,
            state=status.state,
            standing=status.state if status.state in WATCHING else "unknown",
            detail=status.explanation,
            problem=status.problem,
            score=status.score,
            limits=status.limits,
            last_sample=_shown(status.last_sample),
            model=status.model,
            model_created=_shown(status.model_created),
            open=status.open,
            changes=status.changes,
            waiting={verdict: each.episodes for verdict, each in waiting.get(name, {}).items()},
            shelved_until=_shown(until),
            retrain_due=drift.reason if drift and drift.due else None,
            notes=shared.get(configured_name(name), []) + status.notes,
        )

    found = [view(status) for status in agent.monitors if status.state != "assets"]
    return sorted(found, key=lambda each: (-each.attention, STANDINGS.index(each.standing)))


def tiles(view: MonitorView) -> list[str]:
    """Where the overview counts it. A stopped machine's alarm is still on, and a shelved one's is not."""
    counted = {view.standing: True, "anomaly": view.alarm, "shelved": view.shelved_until is not None}
    return [tile for tile, counts in counted.items() if counts]


def tally(found: list[MonitorView]) -> dict[str, int]:
    counts = Counter(tile for each in found for tile in tiles(each))
    return {tile: counts[tile] for tile in (*STANDINGS, "shelved") if counts[tile] or tile != "shelved"}


def _shown(time: int | None) -> str | None:
    return None if time is None else iso(time)
