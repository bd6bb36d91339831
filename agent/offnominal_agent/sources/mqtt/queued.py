"""Tells the messages that waited at the broker, and so may be of any age, from those that come live.

A broker sends what it has queued a window at a time, and answers a ping behind that window. So each round
of acknowledgements is followed by a ping, and the queue has run out once a round brings far less than before.
"""

import time

from offnominal_agent.sources.mqtt.connection import Connection

_LONGEST_SECONDS = 60
"""Live messages that come at a high and even rate never show such a round."""


class BrokerQueue:
    def __init__(self, may_hold_messages: bool = False) -> None:
        """For one connection."""
        self.is_draining = may_hold_messages
        self.heard = 0
        """Messages at QoS 1 in this round. The caller counts them."""
        self._most = self._ping = 0
        self._ends_at = time.monotonic() + _LONGEST_SECONDS

    def probe(self, connection: Connection) -> None:
        """Call it when all that has come is acknowledged."""
        if connection.pongs < self._ping:
            return
        if self._ping and (2 * self.heard <= self._most or time.monotonic() > self._ends_at):
            self.is_draining = False
            return
        # What came before the first ping may be many windows.
        self._most = max(self._most, self.heard) if self._ping else 0
        connection.ping()
        self._ping, self.heard = connection.pings, 0
