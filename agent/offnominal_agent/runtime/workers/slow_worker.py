"""The worker for slow kinds, such as cameras. Its monitors take turns, a small batch at a time."""

from collections import Counter
from collections.abc import Sequence

from offnominal_agent.core.message import Message
from offnominal_agent.runtime.workers.worker import Worker


class SlowWorker(Worker):
    def _pause(self, busy: float) -> float:
        return 0

    def _score(self) -> bool:
        """Also gives a turn to the monitor whose left-over work has waited longest."""
        behind = super()._score()
        if waiting := [
            (since, name) for name, runner in self._runners.items() if (since := runner.waiting_since)
        ]:
            self._runners[min(waiting)[1]].catch_up(behind)
        return behind or any(runner.waiting_since for runner in self._runners.values())

    def _portion(self, messages: Sequence[Message]) -> int:
        """All of them, or up to where a monitor has a full batch."""
        batches = {name: runner.batch_limit for name, runner in self._runners.items() if runner.batch_limit}
        by_monitor: Counter[str] = Counter()
        for count, message in enumerate(messages if batches else (), 1):
            names = self._router.monitors(message.topic)
            by_monitor.update(names)
            if any(by_monitor[name] == batches.get(name) for name in names):
                return count
        return len(messages)
