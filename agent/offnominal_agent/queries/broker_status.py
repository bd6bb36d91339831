"""What intake knows. It stands apart from the other statuses so that intake never imports NumPy."""

from msgspec import Struct


class BrokerStatus(Struct, kw_only=True):
    connected: bool = False
    problem: str | None = "connecting"
    received: int = 0
    redelivered: int = 0
    unrouted: int = 0
    connections: int = 0
    sessions_lost: int = 0
    dropped_by_broker: int | None = None
