"""Each asset's rows of a fleet's logs of events."""

from collections.abc import Collection
from functools import cache
from pathlib import Path

from offnominal_agent.config import Monitor
from offnominal_agent.files.fleet_paths import asset_paths, has_asset_mark
from offnominal_agent.files.paths import matching
from offnominal_agent.text import listed
from offnominal_training.data.events import Event, read_events


class EventLogs:
    """Reads each log once. It has a column that names the asset, or {asset} in its path, or is for all."""

    def __init__(self, monitor: Monitor, assets: Collection[str] = ()) -> None:
        self._monitor, self._assets = monitor, {asset.casefold() for asset in assets}
        self._read = cache(self._by_asset)
        self._paths = cache(lambda path: asset_paths(path, monitor))

    def of(self, path: Path, asset: str, notes: list[str]) -> list[Event]:
        """In order of time. With no `asset`, every row counts."""
        files = [path]
        if has_asset_mark(path):
            logs = [log for owner, log in self._paths(path).items() if asset in ("", owner)]
            files = [file for log in logs for file in matching(log)]
            notes += [] if files else [f'{path} has no log for "{asset}".']
        events = []
        for by_asset, said in map(self._read, files):
            notes += said
            owners = ("", asset.casefold()) if asset else by_asset
            events += [event for owner in owners for event in by_asset.get(owner, ())]
        return sorted(events, key=lambda event: event.start)

    def _by_asset(self, path: Path) -> tuple[dict[str, list[Event]], list[str]]:
        notes: list[str] = []
        by_asset: dict[str, list[Event]] = {}
        for event in read_events(path, self._monitor, notes, self._assets):
            by_asset.setdefault(event.asset.casefold(), []).append(event)
        if strangers := [
            own[0].asset for owner, own in by_asset.items() if owner and owner not in self._assets
        ]:
            notes.append(f"{path}: rows of assets that are not known here do not count: {listed(strangers)}.")
        return by_asset, notes
