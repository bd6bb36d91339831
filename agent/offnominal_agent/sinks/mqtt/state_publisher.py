"""Passes the workers' publications on to intake, and keeps each monitor's retained state current."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from offnominal_agent.config import Config
from offnominal_agent.core.message import Publication
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.sinks.mqtt.outbox import publication

_HELD = 10_000


class StatePublisher:
    def __init__(self, config: Config, tell_intake: Callable[[list[Publication]], bool]) -> None:
        """`tell_intake` returns False while intake is not running."""
        self._config, self._tell_intake = config, tell_intake
        self._published: dict[str, object] = {}
        self._held: deque[Publication] = deque(maxlen=_HELD)
        self._due_at = 0.0

    def publish(self, publications: Sequence[Publication]) -> None:
        wanted = [each for each in publications if self._config.broker.publish or each.always]
        if wanted and (self._held or not self._tell_intake(wanted)):
            self._held.extend(wanted)

    def publish_states(self, monitors: Callable[[], list[MonitorStatus]]) -> None:
        """Call it often while connected. A worker that is down is published too, or "normal" would stand."""
        if self._held:
            self._tell_intake([self._held.popleft() for _ in range(len(self._held))])
        began = time.monotonic()
        if began < self._due_at:
            return
        changed, published = [], self._published
        for monitor in monitors():
            shown = monitor.state, monitor.alarm, monitor.model
            if published.get(monitor.name) != shown:
                published[monitor.name] = shown
                body = {
                    "state": monitor.state,
                    "alarm": monitor.alarm,
                    "detail": monitor.detail,
                    "model": monitor.model,
                }
                changed.append(publication(self._config, monitor.name, "state", body, retain=True))
        self.publish(changed)
        self._due_at = began + min(200 * (time.monotonic() - began), 1)

    def forget(self, monitor: str) -> None:
        """An empty retained message takes the monitor's state off the broker."""
        state = publication(self._config, monitor, "state", None, retain=True)
        self.publish([replace(state, payload=b"")])

    def start_over(self) -> None:
        """A broker that lost its memory has lost the retained states too."""
        self._published = {}
