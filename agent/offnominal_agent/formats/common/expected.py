"""The names that a monitor's config and model already use. They outrank any guess about a field."""

from collections.abc import Iterable

from offnominal_agent.config.schema import Monitor
from offnominal_agent.formats.common.errors import MAX_FIELDS

SoleTags = dict[str, dict[str, tuple[str, bool]]]
"""By asset and field: the first tag that it came with, and whether no other has come."""


class Expected:
    def __init__(self, monitor: Monitor) -> None:
        limited = [limit.channel for limit in monitor.alarm_when]
        asked = {*monitor.channels, *monitor.context, *monitor.conditions, *monitor.rename, *limited}
        self._asked = {name.casefold() for name in asked}
        self._asked_keys = _keys_in(asked)
        self._ignored_keys = _keys_in(monitor.ignore)
        self._names: set[str] = set()
        self._stems: set[str] = set()
        self.sole_tags: SoleTags = {}
        self.changes = 0
        """Rises whenever a field may get another name than it had."""
        self.tags_seen = 0
        self.use(())

    def use(self, channels: Iterable[str]) -> None:
        """Takes the channels of the monitor's models."""
        names = self._asked | {name.casefold() for name in channels}
        if names != self._names:
            self._names = names
            self._stems = {name[:at] for name in names for at, mark in enumerate(f"{name}.") if mark == "."}
            self.changes += 1

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._names

    def has_any_under(self, name: str) -> bool:
        """Whether it is a channel, or the start of a dotted one."""
        return name.casefold() in self._stems

    def is_asked_for(self, key: str) -> bool:
        return key.casefold() in self._asked_keys

    def is_spoken_for(self, key: str) -> bool:
        """Whether the config keeps or ignores a field by its own name, and not by a pattern."""
        return key.casefold() in self._ignored_keys or self.is_asked_for(key)

    def either(self, usual: str, other: str) -> str:
        return other if other in self and usual not in self else usual

    def release(self, asset: str) -> None:
        self.changes += self.sole_tags.pop(asset, None) is not None

    def keeps_field_name(self, asset: str, field: str, tag: str, *, is_likely_alone: bool) -> bool:
        """Whether a tag's value is named after its field, as that of a topic's only sensor is.

        The first tag keeps a name that is in use. Otherwise it takes its own once a second tag has come.
        """
        is_in_use = self.has_any_under(field)
        if self.has_any_under(tag) or not (is_in_use or is_likely_alone):
            return False
        if field not in self.sole_tags.get(asset, ()):
            if self.tags_seen >= MAX_FIELDS:
                return False
            self.sole_tags.setdefault(asset, {})[field] = tag, True
            self.tags_seen += 1
        first, is_alone = self.sole_tags[asset][field]
        if tag != first and is_alone:
            self.sole_tags[asset][field] = first, False
            self.changes += 1
        return tag == first and (is_alone or is_in_use)


def _keys_in(names: Iterable[str]) -> set[str]:
    """Each name, and its last part, which is its key where it is nested."""
    return {key.casefold() for name in names for key in (name, name.rpartition(".")[2])}
