"""Tells a clock that was set back from a backlog: its late messages keep the pace of real time."""

from typing import NamedTuple

from offnominal_agent.core.samples import SECOND

SET_BACK_AFTER = 9 * SECOND
_SET_BACK_MESSAGES = 3


class LateStreak(NamedTuple):
    """Late messages in a row, whose times have kept a steady lead on the box's."""

    lead: int
    since: int
    received: int
    messages: int = 1

    @property
    def shows_set_back(self) -> bool:
        return self.messages >= _SET_BACK_MESSAGES and self.received - self.since >= SET_BACK_AFTER


def streak_after(before: LateStreak | None, time: int, received: int) -> LateStreak:
    """Takes one more late message. The caller drops the streak when a live one comes."""
    if before and received == before.received:
        return before
    if before and abs(time - received - before.lead) <= (received - before.since) // 10 + SECOND:
        return before._replace(received=received, messages=before.messages + 1)
    return LateStreak(time - received, received, received)
