"""Writes down how a history's layout was worked out, and shows the rows that came of it."""

from collections.abc import Collection, Iterator, Mapping

from offnominal_agent.core.samples import ABSENT
from offnominal_agent.core.timestamps import iso
from offnominal_agent.files.tables import Table
from offnominal_agent.onboarding.draft import Setting

_MEANINGS = {
    "encoding": "The history's code page. If its names look wrong, try cp1250, cp1251, cp932 or gb18030.",
    "separator": "",
    "header_rows": "The rows that name the columns, counted from 1.",
    "decimal": "",
    "date_order": "",
    "time_field": "",
    "tag_field": "Each row's tag names its channel.",
    "value_field": "",
    "quality_field": "A reading is missing where this says that it is bad.",
    "good_quality": "Most rows have this code, and their readings move, so it is taken to mean good.",
}
OPTIONS = (*_MEANINGS, "missing", "ignore", "units", "asset_field")
"""The settings that init also takes as options."""
_ROWS, _CHANNELS = 5, 6


def settings(table: Table, given: Collection[str]) -> Iterator[Setting]:
    for key, why in _MEANINGS.items():
        if key in table.guessed and key not in given:
            yield Setting(key, table.guessed[key], why)
    if "units" not in given:
        yield from units_setting(table.units, table.channels)


def units_setting(found: Mapping[str, str], channels: Collection[str]) -> Iterator[Setting]:
    if units := {channel: unit for channel, unit in found.items() if unit and channel in channels}:
        yield Setting("units", units, "A reading with another prefix, as kW beside W, is brought to these.")


def first_rows(table: Table) -> list[str]:
    """As a small table, and then what was skipped or assumed."""
    samples, channels = next(table.chunks()).samples.take(slice(_ROWS)), table.channels[:_CHANNELS]
    rows = [["time" if table.timed else "row", *channels]]
    for at, (time, values) in enumerate(zip(samples.times, samples.columns(channels), strict=True), 1):
        cells = ("" if each == ABSENT else "missing" if each != each else f"{each:.10g}" for each in values)
        rows.append([iso(time) if table.timed else str(at), *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    more = f" ({_CHANNELS} of {len(table.channels):,} channels)" * (len(table.channels) > _CHANNELS)
    return [f"The first rows, as they were read{more}:", *(f"  {line}" for line in lines), *table.notes]
