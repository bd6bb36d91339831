"""A worker's runners, each set up for the topics that the messages in hand were sent under.

A topic may name channels and assets, so what waited through an edit of it is scored by a runner with the old
setting. A runner is exchanged as a restart would exchange it: after a save, and from its checkpoint.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from offnominal_agent import kinds
from offnominal_agent.config import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.kinds.runner import MonitorRunner, WorkerContext
from offnominal_agent.sources.mqtt.routing import RouterWithHistory


class Runners(dict[str, MonitorRunner[Any]]):
    def __init__(
        self,
        context: WorkerContext,
        names: Collection[str],
        router: RouterWithHistory,
        era: int,
        save: Callable[[], object],
        refresh: Callable[[str], None],
    ) -> None:
        """`era` is that of the first message that waits."""
        self._context, self._router, self._save, self._refresh = context, router, save, refresh
        self._settings = {name: router.settings(name, era) for name in names}
        self._is_catching_up = True
        super().__init__({name: self._runner(name) for name in names})

    def prepare(self, messages: Sequence[Message], era: int) -> int:
        """Sets the runners up for the first messages. Returns how many they are then right for."""
        if not self._router.ends:
            return len(messages)
        wanted: dict[str, Monitor] = {}
        count = len(messages)
        for topic in dict.fromkeys(message.topic for message in messages):
            takers = {name: each for name, each in self._router.takers(topic, era).items() if name in self}
            if any(wanted.get(name, each).topics != each.topics for name, each in takers.items()):
                count = next(index for index, message in enumerate(messages) if message.topic == topic)
                break
            wanted |= takers
        self._is_catching_up |= any(each is not self._configured(name) for name, each in wanted.items())
        self._exchange(wanted)
        return count

    def return_to_config(self) -> None:
        """Call it now and then while the journal is empty. It waits one call for more of the old messages."""
        if not self._is_catching_up:
            self._exchange({name: self._configured(name) for name in self})
        self._is_catching_up = False

    def _configured(self, name: str) -> Monitor:
        return self._context.config.monitors[name]

    def _exchange(self, wanted: dict[str, Monitor]) -> None:
        others = {name: each for name, each in wanted.items() if each.topics != self._settings[name].topics}
        if others:
            self._save()
        for name, settings in others.items():
            self._settings[name] = settings
            self[name] = self._runner(name)
            self._refresh(name)

    def _runner(self, name: str) -> MonitorRunner[Any]:
        return kinds.of(self._settings[name]).runner(self._context, name)
