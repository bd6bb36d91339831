"""Which monitors a topic goes to."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from offnominal_agent.config import Monitor
from offnominal_agent.core.topics import Topics


class Router:
    def __init__(self, monitors: Mapping[str, Monitor], prefix: str) -> None:
        topics = {name: Topics(monitor) for name, monitor in monitors.items()}
        self._exact: dict[str, list[str]] = {}
        self._wild: dict[str, Topics] = {}
        for name, each in topics.items():
            if any(map(_is_wild, each.subscriptions)):
                self._wild[name] = each
                continue
            for topic in each.subscriptions:
                self._exact.setdefault(topic, []).append(name)
        self._own = re.compile(re.escape(prefix) + r"/(agents/[^/]+|[^/]+/(state|episode|verdict))")
        self.subscriptions = _without_overlap(
            topic for each in topics.values() for topic in each.subscriptions
        )
        self.monitors = lru_cache(maxsize=100_000)(self._monitors)

    def _monitors(self, topic: str) -> list[str]:
        # A wildcard must not feed the agent its own reports.
        wild = () if self._own.fullmatch(topic) else self._wild.items()
        return self._exact.get(topic, []) + [name for name, topics in wild if topics.matches(topic)]


def _is_wild(subscription: str) -> bool:
    return "+" in subscription or "#" in subscription


def _without_overlap(subscriptions: Iterable[str]) -> list[str]:
    """A broker may send a message once for each filter that it matches, so overlapping ones are merged."""
    distinct = list(dict.fromkeys(subscriptions))
    merged: list[list[str]] = []
    for levels in (each.split("/") for each in distinct if _is_wild(each)):
        while touched := [other for other in merged if _overlap(levels, other)]:
            merged.remove(touched[0])
            levels = _covering(levels, touched[0])
        merged.append(levels)
    plain = (each for each in distinct if not _is_wild(each))
    alone = [each for each in plain if not any(_overlap(each.split("/"), other) for other in merged)]
    return ["/".join(levels) for levels in merged] + alone


def _overlap(one: list[str], other: list[str]) -> bool:
    if one[0].startswith("$") != other[0].startswith("$"):
        return False
    for a, b in zip([*one, None], [*other, None], strict=False):
        if "#" in (a, b):
            return True
        if a != b and (None in (a, b) or "+" not in (a, b)):
            return False
    return True


def _covering(one: list[str], other: list[str]) -> list[str]:
    levels: list[str] = []
    for a, b in zip([*one, None], [*other, None], strict=False):
        if "#" in (a, b):
            return [*levels, "#"]
        if a is not None:
            levels.append(a if a == b else "+")
    return levels
