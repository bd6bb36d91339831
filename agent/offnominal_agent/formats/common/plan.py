"""What a topic means, and where the cells of a record go, each worked out once for all that are alike."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from offnominal_agent.core.topics import Topics
from offnominal_agent.formats.common.errors import MAX_FIELDS, check_name
from offnominal_agent.formats.common.reader import Reader

MAX_REMEMBERED = 5 * MAX_FIELDS
"""The `weight` of the plans that are kept. Past it, all are forgotten and learned again."""
Label = Any
"""All in a record that decides what its cells mean, such as a tag's name, an asset or a quality."""


class Route(NamedTuple):
    asset: str
    tag: str
    """The name of a bare value."""
    prefix: str
    """What goes in front of a field's name: the tag where there is a topic per tag, else nothing."""


class Routes(dict[str, Route]):
    def __init__(self, topics: Topics) -> None:
        self.topics = topics

    def __missing__(self, topic: str) -> Route:
        asset, tag = self.topics.asset(topic), self.topics.tag(topic)
        check_name(asset)
        check_name(tag)
        if len(self) > MAX_FIELDS:
            self.clear()
        route = self[topic] = Route(asset, tag, tag if self.topics.topic_per_tag else "")
        return route


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    asset: str
    names: tuple[str, ...]
    """One for each cell."""
    bad: tuple[int, ...] = ()
    """The cells whose quality is not good."""


def weight(label: Label, plan: Plan | None) -> int:
    """Roughly the memory that they take, in cells. A label may hold a long text."""
    return (len(plan.names) if plan else 1) + len(repr(label)) // 128


class Form(NamedTuple):
    """A shape of message that holds one row."""

    parse: Callable[[bytes], Any]
    """A payload's record, which the next three take. Raises ValueError for a payload of another shape."""
    label: Callable[[Any], Label]
    time: Callable[[Any], Any]
    cells: Callable[[Any], Sequence[Any]]
    plan: Callable[[Label, str, Reader], Plan | None]
    """Given the tag that goes in front of each name. None leaves such messages to the general way."""


class Plans(dict[Hashable, Plan | None]):
    def __init__(self) -> None:
        self._cells = 0

    def remember(self, key: Hashable, plan: Plan | None, reader: Reader) -> Plan | None:
        """A name that this message is the first to claim is not settled until the message is accepted."""
        if not reader.claims:
            self._cells += weight(key, plan)
            if self._cells > MAX_REMEMBERED:
                self.clear()
                self._cells = 0
            self[key] = plan
        return plan
