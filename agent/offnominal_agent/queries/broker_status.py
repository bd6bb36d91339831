"""What intake knows. It stands apart from the other statuses so that intake never imports NumPy."""

from msgspec import Struct, field


class OutboxStatus(Struct):
    waiting: int = 0
    given_up: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(("full", "refused", "too_large", "damaged"), 0)
    )
    """Publications, by reason."""
    problem: str | None = None


class BrokerStatus(Struct, kw_only=True):
    is_used: bool = True
    """False at a site that has only streams, and publishes nothing."""
    connected: bool = False
    problem: str | None = "connecting"
    pause: str | None = None
    """Why nothing may be added to the journal, while nothing may."""
    received: int = 0
    redelivered: int = 0
    unrouted: int = 0
    connections: int = 0
    sessions_lost: int = 0
    dropped_by_broker: int | None = None
    session_expiry: int | None = None
    misdelivery: str | None = None
    """Why messages come under topics that no monitor takes, where that is known."""
    outbox: OutboxStatus = field(default_factory=OutboxStatus)


def not_connected(problem: str | None) -> str:
    return f"the broker is not connected ({problem})"
