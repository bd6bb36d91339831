"""What each topic means to a monitor, worked out once."""

from typing import NamedTuple

from offnominal_agent.core.topics import Topics
from offnominal_agent.formats.common.limits import MAX_FIELDS, check_name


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
