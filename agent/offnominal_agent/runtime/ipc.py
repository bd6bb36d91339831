"""What the supervisor and its child processes say to each other."""

import contextlib
import os
from pathlib import Path

from msgspec import Struct

from offnominal_agent.config import Config
from offnominal_agent.core.message import BareVerdict, Publication
from offnominal_agent.store.topic_history import Era

INTAKE = "intake"
CONNECTING = "connecting"


class WorkerConfig(Struct, kw_only=True):
    """The first thing that a child hears. Its link closing is the last, and means stop."""

    process: str
    """A worker's name, a stream's, or INTAKE."""
    stream: str | None = None
    """The monitor whose stream it reads."""
    config: Config
    workers: dict[str, str]
    """The worker of each monitor."""
    is_slow: bool = False
    is_awaited: bool = False
    """Some of the monitors that it serves publish their verdicts, and a line may be waiting for each."""
    folder: Path
    """Where this agent's journal is."""
    wakeup_fds: dict[str, int]
    """A pipe for each worker, by which intake says that the journal has grown."""
    outbox_fd: int
    """The pipe by which the workers say that the outbox has."""
    former_topics: list[Era] = []
    positions: dict[str, int] = {}
    """The last batch that each worker has saved."""
    suspended: dict[str, int] = {}
    """Monitors whose detector hung or crashed, and until when it is left alone."""
    poisoned: list[str] = []
    """Monitors whose next messages are to be refused."""
    heartbeat: int = -1
    """The descriptor of the child's heartbeat."""


class Saved(Struct, frozen=True):
    """To intake: this worker no longer needs the journal up to this batch."""

    worker: str
    batch: int


class Command(Struct, frozen=True):
    """To intake: a publication that equipment acts on."""

    publication: Publication
    expires: float
    """By the monotonic clock. After that it is not sent."""


class Cleared(Struct, frozen=True):
    """From intake: the outbox has taken this retained topic off the broker."""

    topic: str


class Online(Struct, frozen=True):
    """To a worker: whether the broker is connected, without which silence means nothing."""

    connected: bool


class FramesWanted(Struct, frozen=True):
    """From a worker, to the streams of these monitors: it has scored all that they have sent."""

    monitors: list[str]


class StreamReport(Struct, frozen=True):
    """From a stream: why it gives no frames, if it gives none. A frame goes to intake as a `Message`."""

    problem: str | None


class BareVerdicts(Struct, frozen=True):
    """To intake."""

    verdicts: list[BareVerdict]


class ExitError(Struct, frozen=True):
    """Why a child is about to exit."""

    problem: str
    monitor: str | None = None
    """The monitor whose detector hung."""
    damage: bool = False
    """The journal or the database may be damaged."""
    blameless: bool = False
    """The cause, such as a full disk, lies outside the monitor that it was working on."""


def wake(pipe: int) -> None:
    """A pipe that is full has said it already."""
    with contextlib.suppress(BlockingIOError):
        os.write(pipe, b".")
