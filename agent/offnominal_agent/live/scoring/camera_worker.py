"""The worker for cameras. A frame is slow to score, so they take turns, a small batch at a time."""

from collections import Counter
from collections.abc import Sequence

from offnominal_agent.core.message import Message
from offnominal_agent.live.scoring.cameras import CameraFeed
from offnominal_agent.live.scoring.worker import Worker


class CameraWorker(Worker[CameraFeed]):
    def _pause(self, busy: float) -> float:
        return 0

    def _score(self) -> bool:
        """Also gives the video monitor that has waited longest its turn."""
        behind = super()._score()
        if waiting := [(since, name) for name, feed in self._feeds.items() if (since := feed.waiting_since)]:
            self._feeds[min(waiting)[1]].catch_up(behind)
        return behind or any(feed.waiting_since for feed in self._feeds.values())

    def _portion(self, messages: Sequence[Message]) -> int:
        """All of them, or up to where a camera has a full batch of parts."""
        batches = {name: feed.batch for name, feed in self._feeds.items() if not feed.video}
        dealt: Counter[str] = Counter()
        for count, message in enumerate(messages if batches else (), 1):
            names = self._router.monitors(message.topic)
            dealt.update(names)
            if any(dealt[name] == batches.get(name) for name in names):
                return count
        return len(messages)
