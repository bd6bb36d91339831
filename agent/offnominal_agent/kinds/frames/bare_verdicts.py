"""A camera's verdicts as single words, for a PLC. One that could be taken for a later part's is `unknown`."""

import logging
import time

from offnominal_agent.clock import now
from offnominal_agent.core.limits import VERDICT_NAMES, Verdict
from offnominal_agent.core.message import BareVerdict
from offnominal_agent.kinds.frames import Frames
from offnominal_agent.kinds.runner import WorkerContext
from offnominal_agent.sinks.mqtt.outbox import topic_of

_SHOWN_SECONDS = 600
log = logging.getLogger(__name__)


class BareVerdictWriter:
    def __init__(self, kind: Frames, context: WorkerContext) -> None:
        self._is_on = kind.publishes_bare_verdicts and context.config.broker.publish
        self._deadline, self._context = kind.monitor.verdict_deadline, context
        self._missed, self._missed_at = 0, -float("inf")

    def write(self, name: str, verdict: Verdict, received: int, delay: int | None = 0) -> None:
        """The deadline counts from when the part would have come with no `delay`. None is any delay."""
        if not self._is_on:
            return
        topic = topic_of(self._context.config, name, "verdict/value")
        word = VERDICT_NAMES[Verdict.UNKNOWN if delay is None else verdict]
        bare = BareVerdict(topic, word, received - (delay or 0), self._deadline.micros)
        self._context.outbox.bare_verdicts.append(bare)
        if verdict != Verdict.UNKNOWN and (delay is None or bare.is_overdue(now())):
            if not self.notes():
                self._missed = 0
                log.warning("%s: a verdict missed verdict_deadline, so its bare value is unknown", name)
            self._missed, self._missed_at = self._missed + 1, time.monotonic()

    def notes(self) -> list[str]:
        """Or a line would reject good parts, and nobody could see why."""
        if time.monotonic() - self._missed_at > _SHOWN_SECONDS:
            return []
        return [
            f"Verdicts that missed verdict_deadline ({self._deadline}), and went to verdict/value as unknown:"
            f" {self._missed:,}"
        ]
