"""Keeps each monitor's retained state current.

States do not go through the outbox: only the latest is of use, and that a worker is down must be published
even when the database is the cause. Clearing one does, since nothing would remember it otherwise.
"""

import time
from collections.abc import Callable, Collection, Sequence

from offnominal_agent.config import Config
from offnominal_agent.core.message import Publication
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.sinks.mqtt.outbox import cleared_state, publication, topic_of


class StatePublisher:
    def __init__(self, config: Config, tell_intake: Callable[[list[Publication]], None]) -> None:
        self._config, self._tell_intake = config, tell_intake
        self._published: dict[str, object] = {}
        """What the broker has of each monitor, or None where that is not known."""
        self._due_at = 0.0

    def publish_states(self, monitors: Callable[[], tuple[Sequence[MonitorStatus], Collection[str]]]) -> None:
        """Call it often while connected. `monitors` also names those whose state is to stay as it is."""
        began = time.monotonic()
        if began < self._due_at or not self._config.broker.publish:
            return
        statuses, undecided = monitors()
        published = self._published
        # Its last state may have overtaken the outbox's clearing of it.
        gone = published.keys() - {monitor.name for monitor in statuses}
        changed = [cleared_state(self._config, name) for name in gone]
        for name in gone:
            del published[name]
        for monitor in statuses:
            shown = monitor.state, monitor.alarm, monitor.model
            if published.get(monitor.name) != shown and monitor.name not in undecided:
                published[monitor.name] = shown
                changed.append(self._state(monitor))
        if changed:
            self._tell_intake(changed)
        self._due_at = began + min(200 * (time.monotonic() - began), 1)

    def publish_again(self, monitors: Sequence[MonitorStatus], cleared: Collection[str]) -> None:
        """A monitor that is reported after the outbox has `cleared` its topic has come back."""
        for monitor in monitors if cleared else ():
            if topic_of(self._config, monitor.name, "state") in cleared:
                self._published[monitor.name] = None

    def start_over(self) -> None:
        """A broker that lost its memory has lost the retained states too."""
        self._published = dict.fromkeys(self._published)

    def _state(self, monitor: MonitorStatus) -> Publication:
        body = {
            "state": monitor.state,
            "alarm": monitor.alarm,
            "detail": monitor.detail,
            "model": monitor.model,
        }
        return publication(self._config, monitor.name, "state", body, retain=True)
