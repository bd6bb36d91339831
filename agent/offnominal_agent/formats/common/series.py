"""Keeps apart the sources that share a topic and their field names, as Telegraf's and Influx's series do."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from offnominal_agent.core.samples import MAX_CHANNELS
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.json_parse import dotted
from offnominal_agent.formats.common.limits import MAX_NAME

Tags = dict[str, str]
Owners = dict[str, dict[str, Tags]]
"""By asset and field, the tags of the first series that sent it."""
MAX_TAGS = 64
_CONTAINER_ID = re.compile("[0-9a-f]{12}")


def series_of(measurement: Any, labels: Mapping[str, Any]) -> Tags:
    tags = {key: str(value) for key, value in {"": measurement, **labels}.items() if value is not None}
    if len(tags) > MAX_TAGS or sum(map(len, tags)) + sum(map(len, tags.values())) > 16 * MAX_NAME:
        raise Refusal("too_large", f"a series has more than {MAX_TAGS} tags, or very long ones")
    # Telegraf in a container gets a new host name with each upgrade, and is still the same source.
    if _CONTAINER_ID.fullmatch(tags.get("host", "")):
        del tags["host"]
    return tags


def field_names(prefix: str, series: Tags, keys: Iterable[str]) -> tuple[str, ...]:
    """A field called `value` takes the name of its measurement."""
    return tuple([dotted(prefix, series.get("", key) if key == "value" else key) for key in keys])


def qualify(names: tuple[str, ...], series: Tags, owners: dict[str, Tags]) -> tuple[str, ...]:
    """The first series keeps a field's plain name. Another gets its differing tags in front: pump4.amps."""
    firsts = [owners.setdefault(name, series) for name in names]
    if len(owners) > 5 * MAX_CHANNELS:
        raise Refusal(
            "too_many_channels", f"the topic has carried over {5 * MAX_CHANNELS:,} different fields"
        )
    if firsts.count(series) == len(names):
        return names
    return tuple(dotted(_difference(series, first), name) for name, first in zip(names, firsts, strict=True))


def _difference(series: Tags, first: Tags) -> str:
    keys = [key for key in sorted(series | first) if series.get(key) != first.get(key)]
    return ".".join(series.get(key) or f"no_{key}" for key in keys)
