"""What training has found out about each monitor, for the page and the metrics to show.

Times are microseconds since 1970.
"""

from collections.abc import Iterable
from operator import attrgetter
from typing import Literal, TypeVar

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.store.audit import audit
from offnominal_agent.store.database import Database

Outcome = Literal["promoted", "kept", "failed"]
NextStep = Literal[
    "carry_on",
    "check_faults",
    "check_missed",
    "check_wear",
    "check_normal",
    "label_more",
    "wait",
    "label",
    "repair",
    "relabel",
    "let_it_run",
    "change_baseline",
    "date_repair",
    "unflagged",
    "fit",
    "retry",
    "failed",
]
"""What a person can do after a retrain. `queries/next_steps.py` words each for the page and the terminal."""


class TrainingRecord(msgspec.Struct, frozen=True, kw_only=True):
    at: int
    """When it was found out, by this box's clock."""


class Retrain(TrainingRecord, frozen=True, kw_only=True):
    """The last run of `retrain`."""

    outcome: Outcome
    reason: str
    version: str | None = None
    """The candidate, where one was fitted."""
    next_steps: list[NextStep] = []


class Check(msgspec.Struct, frozen=True):
    """One of the gate's questions, and its answer in words."""

    name: str
    passed: bool
    detail: str


class LabelConflict(msgspec.Struct, frozen=True):
    """An episode labelled normal, and the labelled faults that a model loses by learning it."""

    normal: int
    faults: list[int]


class GateResult(TrainingRecord, frozen=True, kw_only=True):
    """How a candidate did beside the model that was then current."""

    version: str
    against: str | None
    passed: bool
    reason: str
    checks: list[Check] = []
    normal: list[int] = []
    """Episodes labelled normal that it learned from."""
    faults: list[int] = []
    """Episodes labelled fault that it was tested on."""
    reference: int = 0
    """The end of the reference period that it was fitted on."""
    through: int = 0
    """The end of the history that it was tried with."""
    conflicts: list[LabelConflict] = []
    offsets: dict[str, float] = {}
    """By channel, how far baselines had moved the zero of the reference period that it was fitted on."""
    repairs: list[int] | None = None
    missed: list[int] = []
    """The times of the logbook's repairs and missed failures that it took account of."""


class Drift(TrainingRecord, frozen=True, kw_only=True):
    """The last check of whether the stream has moved away from the model."""

    version: str
    due: bool
    reason: str
    on: list[str] = []
    """What has moved: channels by name, and "score"."""


class Declared(TrainingRecord, frozen=True, kw_only=True):
    """A new baseline, declared after a repair: nothing from before `since` is learned again."""

    since: int
    until: int = 0
    """What is recorded from `since` to `until` becomes the reference period."""
    who: str
    note: str = ""
    implied: bool = False
    """It comes of a repair in the logbook. Nobody has said that the period itself was normal."""


class EarlierRepairs(TrainingRecord, frozen=True, kw_only=True):
    """The `since` of each baseline before the latest."""

    times: list[int]


class Withdrawn(TrainingRecord, frozen=True, kw_only=True):
    """The `at` of each baseline that a person has taken back."""

    times: list[int]


class Baselines(msgspec.Struct, frozen=True):
    """All that have been declared of one monitor, and still stand."""

    latest: Declared | None = None
    earlier: list[int] = []

    @property
    def repairs(self) -> list[int]:
        """When each began, in order."""
        return self.earlier + ([self.latest.since] if self.latest else [])

    def then(self, declared: Declared) -> "Baselines":
        return Baselines(declared, [time for time in self.repairs if time < declared.since])

    def with_earlier(self, times: Iterable[int]) -> "Baselines":
        """With these repairs before the latest, in place of those that it has."""
        before = {time for time in times if self.latest is None or time < self.latest.since}
        return Baselines(self.latest, sorted(before))


F = TypeVar("F", Retrain, Drift, Declared, EarlierRepairs, Withdrawn)


def read(database: Database, monitor: str, kind: type[F]) -> F | None:
    query = "SELECT body FROM facts WHERE monitor = ? AND key = ?"
    row = database.execute(query, monitor, _key(kind)).fetchone()
    return None if row is None else msgspec.json.decode(row["body"], type=kind)


def read_all(database: Database, kind: type[F]) -> dict[str, F]:
    """By monitor."""
    rows = database.execute("SELECT monitor, body FROM facts WHERE key = ?", _key(kind))
    return {monitor: msgspec.json.decode(body, type=kind) for monitor, body in rows}


def baselines(database: Database, monitor: str) -> Baselines:
    earlier = read(database, monitor, EarlierRepairs)
    return Baselines(read(database, monitor, Declared), earlier.times if earlier else [])


def repairs(database: Database, monitor: str) -> list[int]:
    return baselines(database, monitor).repairs


def restore_baselines(database: Database, monitor: str, wanted: Baselines, who: str) -> None:
    """Call it inside a transaction."""
    standing = read(database, monitor, Declared)
    if standing and standing != wanted.latest:
        audit(database, who, "withdraw_baseline", monitor, before=standing)
    if wanted.latest and standing != wanted.latest:
        audit(database, who, "restore_baseline", monitor, after=wanted.latest)
    set_baselines(database, monitor, wanted)


def set_baselines(database: Database, monitor: str, wanted: Baselines) -> None:
    """Call it inside a transaction."""
    if outgoing := read(database, monitor, Declared):
        _replace(database, monitor, outgoing, f"declared/{outgoing.since}/{outgoing.at}")
        _delete(database, monitor, _key(Declared))
    if wanted.latest:
        _replace(database, monitor, wanted.latest)
    _replace(database, monitor, EarlierRepairs(at=now(), times=wanted.earlier))


def declared_from(database: Database, monitor: str, since: int) -> list[Declared]:
    """The baselines that began then and are not withdrawn, though others have taken over. Oldest first."""
    query = "SELECT body FROM facts WHERE monitor = ? AND key GLOB 'declared*'"
    found = (msgspec.json.decode(body, type=Declared) for (body,) in database.execute(query, monitor))
    gone = withdrawn(database, monitor)
    return sorted(
        {each for each in found if each.since == since and each.at not in gone}, key=attrgetter("at")
    )


def withdrawn(database: Database, monitor: str) -> list[int]:
    found = read(database, monitor, Withdrawn)
    return found.times if found else []


def withdraw(database: Database, monitor: str, since: int) -> None:
    """Every baseline that began then. Call it inside a transaction."""
    times = [each.at for each in declared_from(database, monitor, since)]
    _replace(database, monitor, Withdrawn(at=now(), times=withdrawn(database, monitor) + times))


def gates(database: Database, monitor: str) -> dict[str, GateResult]:
    """By version, oldest first. A model made by `fit` has none."""
    query = "SELECT body FROM facts WHERE monitor = ? AND key GLOB 'gate/*' ORDER BY key"
    found = (msgspec.json.decode(body, type=GateResult) for (body,) in database.execute(query, monitor))
    return {gate.version: gate for gate in found}


def offsets_of(database: Database, monitor: str, version: str) -> dict[str, float]:
    """How far baselines had moved each channel's zero when this model was made."""
    gate = gates(database, monitor).get(version)
    return gate.offsets if gate else {}


def write(database: Database, monitor: str, record: Retrain | GateResult | Drift) -> None:
    """Call it inside a transaction."""
    _replace(database, monitor, record, f"gate/{record.version}" if isinstance(record, GateResult) else None)


def _replace(database: Database, monitor: str, record: TrainingRecord, key: str | None = None) -> None:
    key = key or _key(type(record))
    database.execute(
        "REPLACE INTO facts VALUES (?, ?, ?)", monitor, key, msgspec.json.encode(record).decode()
    )


def forget_gate(database: Database, monitor: str, version: str) -> None:
    """Call it inside a transaction."""
    _delete(database, monitor, f"gate/{version}")


def _delete(database: Database, monitor: str, key: str) -> None:
    database.execute("DELETE FROM facts WHERE monitor = ? AND key = ?", monitor, key)


def _key(kind: type[TrainingRecord]) -> str:
    return kind.__name__.lower()
