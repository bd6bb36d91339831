"""Finds the publication that a broker refuses by hanging up, which is all that MQTT 3.1.1 lets it do.

The topics that were unconfirmed at a hang-up are suspects, and each is next sent alone. One that then ends
the connection twice is not sent for an hour, since each try would interrupt intake.

NATS takes no topic with a space, and its older releases none with a dot, as every asset's has. So a topic
with such a letter is first tried percent-encoded, as the other odd letters of a monitor's name always are.
"""

import logging
import time
from collections.abc import Collection

_STRIKES = 2
_BAN_SECONDS = 3600
_ODD_LETTERS = {" ": "%20", ".": "%2E"}
log = logging.getLogger(__name__)


class Refusals:
    def __init__(self) -> None:
        self.suspects: dict[str, int] = {}
        """How often each has ended a connection alone."""
        self._bans: dict[str, tuple[float, str]] = {}
        """By topic: until when, and why."""
        self._unproven = list(_ODD_LETTERS)
        """No topic with one of these has been confirmed yet, in either spelling."""
        self._encoded: set[str] = set()

    def spelling(self, topic: str) -> str:
        for letter in self._encoded:
            topic = topic.replace(letter, _ODD_LETTERS[letter])
        return topic

    def confirmed(self, topic: str) -> None:
        self.suspects.pop(topic, None)
        self._unproven = [letter for letter in self._unproven if letter not in topic]

    def hung_up(self, unconfirmed: Collection[str], cause: str) -> str | None:
        """Returns the topic, if one is to blame."""
        culprit = next(iter(unconfirmed)) if len(unconfirmed) == 1 else None
        if culprit is None or culprit not in self.suspects:
            self.suspects = dict.fromkeys(unconfirmed, 0) | self.suspects
            return None
        self.suspects[culprit] += 1
        if self.suspects[culprit] >= _STRIKES:
            self._convict(culprit, cause)
        return culprit

    def ban(self, topic: str) -> str | None:
        """Why the topic is not to be sent, if it is not."""
        until, why = self._bans.get(topic, (0.0, None))
        return why if why and time.monotonic() < until else None

    def _convict(self, topic: str, cause: str) -> None:
        doubtful = [letter for letter in self._unproven if letter in topic]
        if letter := next((each for each in doubtful if each not in self._encoded), None):
            log.warning(
                'the broker refuses %s, so "%s" is now sent as %s', topic, letter, _ODD_LETTERS[letter]
            )
            self._encoded.add(letter)
            return
        self._encoded.difference_update(doubtful)
        self._bans[topic] = time.monotonic() + _BAN_SECONDS, cause
