"""Keeps apart the sources that share a topic and their field names, as Telegraf's and Influx's series do."""

from collections.abc import Mapping
from typing import Any

from offnominal_agent.core.decode.content import Values
from offnominal_agent.core.decode.refusal import MAX_NAME, Refusal

Tags = dict[str, str]
Owners = dict[str, dict[str, Tags]]
"""By asset and field, the tags of the first series that sent it."""
MAX_TAGS = 64


def tags_of(labels: Mapping[str, Any]) -> Tags:
    tags = {key: str(value) for key, value in labels.items() if value is not None}
    if len(tags) > MAX_TAGS or any(len(key) + len(value) > 2 * MAX_NAME for key, value in tags.items()):
        raise Refusal("too_large", f"a series has more than {MAX_TAGS} tags, or a very long one")
    return tags


def qualify(values: Values, tags: Tags, owners: dict[str, Tags]) -> Values:
    """The first series keeps a field's plain name. Another gets its differing tags in front: pump4.amps."""
    named = {}
    for name, value in values.items():
        owner = owners.setdefault(name, tags)
        if owner == tags:
            named[name] = value
        else:
            differing = [
                tags.get(key, f"no_{key}") for key in sorted(owner | tags) if owner.get(key) != tags.get(key)
            ]
            named[".".join([*differing, name])] = value
    return named
