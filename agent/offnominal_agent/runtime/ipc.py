"""What the supervisor and its child processes say to each other."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from offnominal_agent.config import Config


class WorkerConfig(Struct, kw_only=True):
    """The first thing that a child hears. Its link closing is the last, and means stop."""

    part: str
    config: Config
    folder: Path
    """Where this agent's journal is."""
    wakeup_fds: dict[str, int]
    """A pipe for each worker, by which intake says that the journal has grown."""
    positions: dict[str, int] = {}
    """The last batch that each worker has saved."""
    suspended: dict[str, int] = {}
    """Monitors whose detector hung or crashed, and until when it is left alone."""
    poisoned: list[str] = []
    """Monitors whose next messages are to be refused."""
    heartbeat: int = -1
    """The descriptor of the child's slate."""


class Publication(Struct, frozen=True):
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    always: bool = False
    """Sent even with `publish = false`, because a monitor's own setting asks for it."""

    @classmethod
    def about(cls, config: Config, monitor: str, leaf: str, body: Any, **how: Any) -> "Publication":
        return cls(
            f"{config.broker.prefix}/{quote(monitor, safe=' ')}/{leaf}", msgspec.json.encode(body), **how
        )


class Saved(Struct, frozen=True):
    """To intake: this worker no longer needs the journal up to this batch."""

    worker: str
    batch: int


class Online(Struct, frozen=True):
    """To a worker: whether the broker is connected, without which silence means nothing."""

    connected: bool


class ExitError(Struct, frozen=True):
    """A child's last words."""

    problem: str
    monitor: str | None = None
    """The monitor whose detector hung."""
    damage: bool = False
    """The journal or the database may be damaged."""
    blameless: bool = False
    """The cause, such as a full disk, lies outside the monitor that it was working on."""
