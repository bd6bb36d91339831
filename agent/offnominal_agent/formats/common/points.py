"""A point, as Telegraf and Influx have it: a measurement, tags, and fields."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from offnominal_agent.core.field_names import is_named, names_values
from offnominal_agent.formats.common.fields import Fields, remembered
from offnominal_agent.formats.common.json_parse import dotted
from offnominal_agent.formats.common.quality_fields import QualityField
from offnominal_agent.formats.common.reader import Tags, series_of


class Point(NamedTuple):
    series: Tags
    names: tuple[str, ...]
    """One for each field."""
    is_good: bool
    """By its tags."""


def point_of(
    measurement: Any, tags: dict[str, Any], keys: Sequence[str], prefix: str, fields: Fields
) -> Point:
    """A field called `value` takes the name of its measurement, or that under `tag_field`."""
    flags = flags_among(tuple(tags), fields) if tags else ()
    is_good = not flags or all(fields.flags.verdict(flag, tags[flag.key]) is not False for flag in flags)
    monitor = fields.monitor
    if monitor.quality_field:
        tags = {key: text for key, text in tags.items() if not is_named(key, monitor.quality_field)}
    if monitor.tag_field not in tags:
        series = series_of(measurement, tags)
        names = [dotted(prefix, series.get("", key) if key == "value" else key) for key in keys]
        return Point(series, tuple(names), is_good)
    tag = dotted(prefix, tags.pop(monitor.tag_field))
    values = [key for key in keys if is_named(key, monitor.value_field)] or list(filter(names_values, keys))
    value = values[0] if values else keys[0] if len(keys) == 1 else None
    names = [tag if key == value else dotted(tag, key) for key in keys]
    return Point(series_of(measurement, tags), tuple(names), is_good)


@remembered
def flags_among(keys: tuple[str, ...], fields: Fields) -> tuple[QualityField, ...]:
    return fields.flags.among(keys)
