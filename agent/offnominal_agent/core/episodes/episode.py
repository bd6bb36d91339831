"""What people see: a run of steps that needs their attention, with its evidence."""

import math
from typing import Literal

from msgspec import Struct

from offnominal_agent.core.limits import Limits
from offnominal_detectors.contract import Array

UNEXPLAINED = "Differs from normal"
DRIVERS = 5
LEAD_STEPS = 40
"""How far before an episode its evidence begins."""


class Driver(Struct, frozen=True):
    """A channel behind an episode, with its values where it departed most, or a change's latest."""

    channel: str
    share: float
    actual: float | None = None
    expected: float | None = None
    unit: str = ""
    per_day: float | None = None
    """For a change: how fast the channel is moving, in its own units."""

    def shown(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.5g} {self.unit}".rstrip()

    @property
    def summary(self) -> str:
        if self.actual is None or self.expected is None or not math.isfinite(self.actual + self.expected):
            return f"{self.channel} stands out"
        return f"{self.channel} read {self.shown(self.actual)}, expected {self.shown(self.expected)}"


def leading(drivers: list[Driver]) -> list[Driver]:
    """Those with at least half the share of the first."""
    return [driver for driver in drivers if driver.share >= drivers[0].share / 2]


class Evidence(Struct):
    """Steps from before an episode to after it, evenly thinned where it is long."""

    channels: tuple[str, ...]
    times: Array
    scores: Array
    actual: Array
    expected: Array


class Episode(Struct, kw_only=True):
    id: int = 0
    """Given by the store when it first saves the episode."""
    kind: Literal["machine", "change", "instrument", "mode"] = "machine"
    verdict: str
    """The worst so far: "review" or "anomaly" for the machine or a change, and else "unknown"."""
    started: int
    ended: int
    """The first and, so far, the last time at which the readings were away from normal."""
    raised: int | None = None
    """The step at which people could first see it."""
    alarmed: int | None = None
    """The step at which it became an alarm."""
    open: bool = True
    late: bool = False
    """It was found in rows that came after newer ones, and says nothing of the machine as it is now."""
    steps: int = 0
    summary: str = ""
    peak: float | None = None
    limits: Limits | None = None
    model: str = ""
    drivers: list[Driver] = []
    evidence: Evidence | None = None
    part: str | None = None
    mode: str | None = None
    """A camera's product, as its frame named it."""
    pictures: dict[str, bytes] = {}
    """Encoded images by name, for cameras."""

    @property
    def stands(self) -> bool:
        """Whether people see it as open. A late one may yet grow, but is in the past."""
        return self.open and not self.late


def rounded(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None
