"""What each Sparkplug topic means to a monitor, worked out once."""

from typing import NamedTuple

from offnominal_agent.core.topics import SPARKPLUG
from offnominal_agent.formats.common.errors import MAX_FIELDS, check_name
from offnominal_agent.formats.common.plan import Route, Routes

_LEVELS = {"NBIRTH": 4, "NDATA": 4, "NDEATH": 4, "DBIRTH": 5, "DDATA": 5, "DDEATH": 5}


class TopicAddress(NamedTuple):
    kind: str
    node: str
    """GROUP/NODE."""
    device: str
    """Empty for the node itself."""
    route: Route | None
    """None for a node that is followed only for the sake of its devices."""
    hears_all: bool
    """Whether the monitor gets the messages of every device of the node."""


class Addresses(dict[str, TopicAddress | None]):
    """None for a command or a host's state. Our own requests for a rebirth come back that way."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes

    def route(self, node: str, device: str) -> Route:
        return self._routes[_data_topic(node, device)]

    def __missing__(self, topic: str) -> TopicAddress | None:
        levels, topics = topic.split("/"), self._routes.topics
        if len(levels) < 3 or _LEVELS.get(levels[2]) != len(levels):
            return None
        check_name(topic)
        node, device = f"{levels[1]}/{levels[3]}", "".join(levels[4:])
        route = self.route(node, device) if topics.carries_readings(_data_topic(node, device)) else None
        if len(self) > MAX_FIELDS:
            self.clear()
        address = self[topic] = TopicAddress(
            levels[2], node, device, route, topics.matches(_data_topic(node, "+"))
        )
        return address


def command_topic(node: str) -> str:
    return f"{SPARKPLUG}/{node.replace('/', '/NCMD/')}"


def _data_topic(node: str, device: str) -> str:
    """One topic for all of a source's messages, so that each gives the same asset and tag."""
    group, name = node.split("/")
    return f"{SPARKPLUG}/{group}/DDATA/{name}/{device}" if device else f"{SPARKPLUG}/{group}/NDATA/{name}"
