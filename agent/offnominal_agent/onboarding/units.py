"""Finds the units that a history file gives and that the channels' names do not keep."""

from collections.abc import Iterator, Sequence

from offnominal_agent.files.tables.header import is_unit, kind_of
from offnominal_agent.files.tables.layout import ColumnRoles
from offnominal_agent.files.tables.raw_table import Rows
from offnominal_agent.onboarding.draft import Setting


def suggestion(head: Rows, layout: ColumnRoles, channels: Sequence[str]) -> Iterator[Setting]:
    """From a row of units under the names, or from cells such as "21.5 °C"."""
    written = dict(enumerate(_row_of_units(head, layout))) | layout.units
    units = {layout.names[at]: written.get(at, "").strip().strip("[]()") for at in layout.values}
    found = {name: unit for name, unit in units.items() if name in channels and _says_something(unit)}
    if found:
        yield Setting(
            "units", found, "The file gives these units. To show them beside readings:", active=False
        )


def _row_of_units(head: Rows, layout: ColumnRoles) -> list[str]:
    above_data = head[: layout.start]
    names_at = next((at for at, row in enumerate(above_data) if row == layout.header), len(above_data))
    return next((row for row in above_data[names_at + 1 :] if any(map(is_unit, row))), [])


def _says_something(unit: str) -> bool:
    return bool(unit.strip("-")) and kind_of(unit) == "text"
