"""The logbook, as the API and the command give it."""

from typing import Any

from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.store import history, logbook
from offnominal_agent.store.database import Database


def of(database: Database, name: str | None) -> list[logbook.Entry]:
    """Oldest first. A monitor's name covers its assets."""
    every = logbook.entries(database)
    return [each for each in every if name in (None, each.monitor, configured_name(each.monitor))]


def shown(entry: logbook.Entry) -> dict[str, Any]:
    return entry._asdict() | {"time": entry.iso_time}


def require_one_machine(config: Config, database: Database, name: str) -> None:
    has_assets = name in config.monitors and Topics(config.monitor(name)).per_asset
    if has_assets and history.last_recorded(database, name) is None:
        raise UserError(f"{name} watches several machines. Name one of them, as in {name}.ASSET.")
