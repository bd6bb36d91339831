"""Which monitors a topic goes to."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from msgspec.structs import asdict, replace

from offnominal_agent.config import Monitor
from offnominal_agent.config.stream_url import STREAM_TOPIC
from offnominal_agent.core.message import BREAK_TOPIC
from offnominal_agent.core.topics import SPARKPLUG, Topics
from offnominal_agent.sources.mqtt.filters import covers, is_wild, without_covered
from offnominal_agent.store.topic_history import Era


class Router:
    def __init__(self, monitors: Mapping[str, Monitor], prefix: str) -> None:
        topics = {name: Topics(monitor) for name, monitor in monitors.items()}
        self._exact: dict[str, list[str]] = {}
        self._wild: dict[str, Topics] = {}
        for name, each in topics.items():
            if any(map(is_wild, each.subscriptions)):
                self._wild[name] = each
                continue
            for topic in each.subscriptions:
                self._exact.setdefault(topic, []).append(name)
        self._own = re.compile(
            re.escape(prefix) + r"/(agents/[^/]+|[^/]+/(state|episode|verdict|verdict/value))"
        )
        self._filters = [
            topic
            for each in topics.values()
            for topic in each.subscriptions
            if not topic.startswith(STREAM_TOPIC)
        ]
        self.monitors = lru_cache(maxsize=100_000)(self._monitors)

    @cached_property
    def subscriptions(self) -> list[str]:
        return without_covered(self._filters)

    def misdelivery(self, topic: str) -> str | None:
        """For a topic that no monitor takes: the cause, if the broker has changed it on the way."""
        if cause := sparkplug_misdelivery(topic):
            return cause
        for each in self.subscriptions:
            if "." in each and covers(each.replace(".", "/"), topic):
                return f"the broker turns the dots of {each} into slashes, as RabbitMQ does. Use slashes"
        return None

    def _monitors(self, topic: str) -> list[str]:
        # A wildcard must not feed the agent its own reports.
        wild = () if self._own.fullmatch(topic) else self._wild.items()
        return self._exact.get(topic, []) + [name for name, topics in wild if topics.matches(topic)]


def sparkplug_misdelivery(topic: str) -> str | None:
    slashed = SPARKPLUG.replace(".", "/")
    if not topic.startswith(f"{slashed}/"):
        return None
    return (
        f"the broker delivers {SPARKPLUG}/... as {slashed}/..., as RabbitMQ does. "
        "Set mqtt.sparkplug = true in rabbitmq.conf"
    )


class RouterWithHistory:
    """Reads a message by the topics that were in force when it was journaled.

    One that no monitor took then was queued by the broker under an earlier filter, and is read by that.
    """

    def __init__(self, monitors: Mapping[str, Monitor], prefix: str, former: Sequence[Era]) -> None:
        self.current = Router(monitors, prefix)
        self._monitors, self._prefix, self._former = monitors, prefix, former
        self._routers = {len(former): self.current}
        self.ends = [era.last_batch for era in former]
        """The journal's last batch before each edit."""
        self.takers = lru_cache(maxsize=100_000)(self._takers)

    def era_of(self, batch: int | None = None) -> int:
        """With no batch, the present one."""
        return len(self.ends) if batch is None else bisect_left(self.ends, batch)

    def _takers(self, topic: str, era: int) -> dict[str, Monitor]:
        """The monitors that a message goes to, each with the settings to read it by."""
        for index in range(era, -1, -1) if topic != BREAK_TOPIC else ():
            if names := self._router(index).monitors(topic):
                return {name: self.settings(name, index) for name in names if name in self._monitors}
        return {}

    def _router(self, era: int) -> Router:
        if era not in self._routers:
            names = {*self._monitors, *self._former[era].monitors}
            self._routers[era] = Router(
                {name: self.settings(name, era) for name in sorted(names)}, self._prefix
            )
        return self._routers[era]

    def settings(self, name: str, era: int) -> Monitor:
        then = self._former[era].monitors.get(name) if era < len(self._former) else None
        now = self._monitors.get(name)
        if then is None or (now and now.topics == then.topic):
            return self._monitors[name]
        return replace(now or Monitor(topic=then.topic, detector="none"), **asdict(then))
