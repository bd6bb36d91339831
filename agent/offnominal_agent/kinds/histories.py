"""What a path holds for a monitor: one machine's history, or one for each of its assets."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.files.fleet_paths import asset_paths, has_asset_mark, names_asset
from offnominal_agent.files.tables import Table
from offnominal_agent.files.tables.source_watch import SeveralSources
from offnominal_agent.kinds.kind import Kind
from offnominal_agent.kinds.sensors import Sensors
from offnominal_agent.sinks.mqtt.replay import Sending, in_time_order
from offnominal_agent.text import listed

History = Path | Table
"""One machine's. A table is already open, so that a fleet's is read once."""
Units = Mapping[str, str] | None
"""Those of the model that a history is read for."""


class Histories:
    def __init__(self, kind: Kind, path: Path) -> None:
        self.path, self._kind = path, kind
        self._paths = asset_paths(path, kind.monitor) if has_asset_mark(path) else {}
        self._table = None if self._paths else _table_of_assets(kind, path)
        self.assets = tuple(self._paths) or (self._table.assets if self._table else ())
        """Empty where the history does not say whose it is."""
        self.is_fleet = bool(self._paths) or len(self.assets) > 1

    def holds(self, asset: str) -> bool:
        """A history with neither a column of assets nor {asset} in its path goes by its name."""
        return asset in self.assets if self.assets else names_asset(self.path, asset)

    def path_of(self, asset: str) -> Path:
        return self._paths.get(asset, self.path)

    def of(self, asset: str, notes: list[str], units: Units = None) -> History:
        """A history of one machine is given whichever asset is asked for."""
        if (
            self._table
            and units
            and any(units.get(name, unit) != unit for name, unit in self._table.units.items())
        ):
            self._table = _table_of_assets(self._kind, self.path, units)
        if not self.is_fleet:
            if asset and self.assets and asset not in self.assets:
                notes.append(f'The rows of {self.path} are of "{self.assets[0]}", and not of "{asset}".')
            return self._table or self.path
        if asset not in self.assets:
            raise UserError(self.lacks(asset))
        if self._table:
            return self._table.of(asset)
        path = self._paths[asset]
        table = _table_of_assets(self._kind, path, units)
        if table is None or not table.assets:
            return table or path
        # With a level of the topic and a field, the field gives only the end of the name.
        if own := [each for each in table.assets if f"/{asset}".endswith(f"/{each}")]:
            return table.of(own[0])
        raise UserError(
            f'by its name {path} is of "{asset}", but its rows are of {listed(table.assets)}. '
            "Name each file as the live messages name its asset."
        )

    def lacks(self, asset: str) -> str:
        if not self.assets:
            return f'nothing shows that {self.path} is the history of "{asset}".'
        return f'{self.path} holds nothing of "{asset}". It has: {listed(self.assets)}.'


def replay(kind: Kind, path: Path, asset: str, modes: Sequence[float] = ()) -> Iterator[Sending]:
    """With no `asset`, all that the path holds, side by side as the plant would have sent them."""
    paths = asset_paths(path, kind.monitor) if has_asset_mark(path) else {asset: path}
    if asset and asset not in paths:
        raise UserError(Histories(kind, path).lacks(asset))
    return in_time_order(kind.replay(paths[each], each, modes) for each in ([asset] if asset else paths))


def opened(kind: Sensors, history: History, units: Units = None) -> Table:
    return kind.open(history, units) if isinstance(history, Path) else history


def _table_of_assets(kind: Kind, path: Path, units: Units = None) -> Table | None:
    """None where there can be no column of assets."""
    if not isinstance(kind, Sensors) or not Topics(kind.monitor).per_asset:
        return None
    try:
        return kind.open(path, units)
    except SeveralSources as error:
        if kind.monitor.asset_field:
            raise
        # Live, the topic names the asset. In a file, a column does.
        return type(kind)(replace(kind.monitor, asset_field=error.suggestion)).open(path, units)
