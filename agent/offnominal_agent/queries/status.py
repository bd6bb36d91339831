"""What the running agent knows of itself, as metrics, the page, MQTT and `status` all show it."""

from typing import Any

from msgspec import Struct, field, msgpack

from offnominal_agent.config import Duration
from offnominal_agent.core.limits import REASON_NAMES, VERDICT_NAMES, Limits
from offnominal_agent.queries.broker_status import BrokerStatus

WATCHING = ("normal", "degraded", "review", "changed", "anomaly")
"""The states in which a monitor is giving verdicts."""
STATES = (*WATCHING, "waiting", "stale", "model_refused", "worker_down", *REASON_NAMES[1:])


class Tally(Struct, kw_only=True):
    """Counts since the data folder was made. They are saved with the work that they count."""

    received: int = 0
    refused: dict[str, int] = {}
    """Messages, by reason."""
    skipped: int = 0
    """Video frames passed over for a newer one."""
    set_aside: dict[str, int] = field(default_factory=lambda: {"duplicate": 0, "late": 0, "future": 0})
    """Samples, by reason."""
    verdicts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(VERDICT_NAMES, 0))
    episodes: dict[str, int] = field(default_factory=lambda: {"unknown": 0, "review": 0, "anomaly": 0})
    """One that gets worse is counted under both verdicts, once under each."""
    examples: dict[str, str] = {}
    """The latest refusal for each reason."""

    @property
    def processed(self) -> int:
        return self.received - sum(self.refused.values()) - self.skipped


class Lead(Struct, frozen=True):
    """The channel that led an episode when it was raised. Unlike the episode's own, it then stays."""

    channel: str
    at: int


class MonitorStatus(Struct, kw_only=True):
    name: str
    state: str
    """One of STATES, or "assets" for a wildcard monitor whose assets each have a status of their own."""
    detail: str = ""
    reported: bool = True
    """False until its worker has spoken."""
    problem: str | None = None
    """A fault of the agent's own: a model that it cannot load, or a detector that fails."""
    tally: Tally = field(default_factory=Tally)
    score: float | None = None
    peak: float | None = None
    """The highest score of the last minute or two, so that none falls between scrapes."""
    limits: Limits | None = None
    last_sample: int | None = None
    stale_after: int = 0
    """The silence after which it is stale, in microseconds."""
    was_off: bool = False
    """Its last step found the machine off."""
    skew: float | None = None
    """Seconds by which the source's clock is ahead of this box's."""
    model: str | None = None
    model_created: int | None = None
    open: dict[str, int] = {}
    """Open episodes, by verdict."""
    faulty_channels: list[str] = []
    changes: list[str] = []
    """The summary of each open change, whatever the state."""
    departures: dict[str, float] = {}
    """How far each channel of those is above its reference, in its own units."""
    leads: dict[str, Lead] = {}
    """Of its latest "alarm" and its latest "change"."""
    shelved_until: int | None = None
    attention: float | None = None
    """How much it needs a person, from 0 to 100. None for a monitor whose assets each have their own."""
    attention_reason: str = ""
    notes: list[str] = []
    """About its messages: values that could not be read, guesses, and channels that no model watches."""

    @property
    def explanation(self) -> str:
        """The detail, and the source's clock if that is far out."""
        if self.skew is None or abs(self.skew) < 60:
            return self.detail
        clock = (
            f"its times are {Duration(abs(self.skew))} {'ahead of' if self.skew > 0 else 'behind'} this box's"
        )
        return "; ".join(filter(None, (self.detail, clock)))

    def source_time(self, box_time: int) -> int:
        return box_time + round((self.skew or 0) * 1e6)

    @property
    def alarm(self) -> bool:
        return self.open.get("anomaly", 0) > 0 and self.shelved_until is None


class WorkerReport(Struct):
    batch: int
    lag: float
    monitors: list[MonitorStatus]
    unrouted: int = 0
    """Messages in the journal that no monitor took, since the last report."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling a fleet's statuses one by one would cost more than making them."""
        return _unpacked_report, (msgpack.encode(self),)


def _unpacked_report(packed: bytes) -> WorkerReport:
    return msgpack.decode(packed, type=WorkerReport)


class ProcessStatus(Struct, kw_only=True):
    """One of the agent's processes."""

    up: bool = False
    problem: str | None = "starting"
    restarts: int = 0
    lag: float = 0.0
    """The longest that a message waited to be scored, in seconds, since the last report."""


class ReceiverStatus(Struct, kw_only=True):
    waiting: int = 0
    """Events."""
    sent: int = 0
    """Messages, since the config was loaded."""
    problem: str | None = None


class AgentStatus(Struct, kw_only=True):
    broker: BrokerStatus
    processes: dict[str, ProcessStatus] = field(name="parts")
    monitors: list[MonitorStatus]
    receivers: dict[str, ReceiverStatus] = {}
    config_problem: str | None = None
    notices: list[str] = []
    """Troubles of the last few minutes: a clock step, a salvaged file, a suspended detector."""
    incidents: dict[str, int] = {}
    """How many of those there have been since the agent started, by kind."""

    def problems(self) -> list[str]:
        """What is wrong with the agent itself. A machine's alarm is no such problem."""
        found = [f"{name}: {each.problem}" for name, each in self.processes.items() if each.problem]
        found += [f"broker: {each}" for each in (self.broker.problem, self.broker.misdelivery) if each]
        found += [f"outbox: {self.broker.outbox.problem}"] if self.broker.outbox.problem else []
        found += [
            f"notify: {name}: {each.problem}. Events that wait for it: {each.waiting:,}"
            for name, each in self.receivers.items()
            if each.problem
        ]
        found += [f"config: {self.config_problem}"] if self.config_problem else []
        return found + self.notices + [monitor.problem for monitor in self.monitors if monitor.problem]
