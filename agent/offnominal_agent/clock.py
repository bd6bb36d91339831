"""This box's clock, in the unit that every stored time has."""

import time


def now() -> int:
    """Microseconds since 1970."""
    return time.time_ns() // 1000
