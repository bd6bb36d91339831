"""The worker for cameras. A frame is slow to score, so they take turns, a small batch at a time."""

from collections import Counter
from collections.abc import Sequence

from offnominal_agent.core.message import Message
from offnominal_agent.kinds.frames.runner import CameraRunner
from offnominal_agent.runtime.workers.worker import Worker


class SlowWorker(Worker[CameraRunner]):
    def _pause(self, busy: float) -> float:
        return 0

    def _score(self) -> bool:
        """Also gives the video monitor that has waited longest its turn."""
        behind = super()._score()
        if waiting := [
            (since, name) for name, feed in self._runners.items() if (since := feed.waiting_since)
        ]:
            self._runners[min(waiting)[1]].catch_up(behind)
        return behind or any(feed.waiting_since for feed in self._runners.values())

    def _portion(self, messages: Sequence[Message]) -> int:
        """All of them, or up to where a camera has a full batch of parts."""
        batches = {name: feed.batch for name, feed in self._runners.items() if not feed.video}
        by_monitor: Counter[str] = Counter()
        for count, message in enumerate(messages if batches else (), 1):
            names = self._router.monitors(message.topic)
            by_monitor.update(names)
            if any(by_monitor[name] == batches.get(name) for name in names):
                return count
        return len(messages)
