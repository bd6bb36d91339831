"""What each receiver is to hear of an episode.

The database keeps what a receiver knows each open episode as, and an event is the difference between that and
how the episode stands. A worker looks for one in the transaction that saves the episode, so a crash loses and
repeats nothing. `follow_up` applies the same rule to what happens without a save: a shelf that ends, an alarm
that nobody answers, and an episode that ends because its asset is forgotten.

A flagged part, and an episode that was over before anybody could see it, are told once and not followed.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from offnominal_agent.clock import now
from offnominal_agent.config import Receiver
from offnominal_agent.store import notifications, shelving
from offnominal_agent.store.database import Database
from offnominal_agent.store.notifications import EpisodeState, EventKind, Notified, QueuedEvent

_Step = tuple[Notified | None, EventKind | None]
"""What to keep, if anything, and what to send."""


def announce(
    database: Database,
    receivers: Mapping[str, Receiver],
    monitor: str,
    episode: int,
    *,
    is_new: bool,
    once_as: Literal["part", "late"] | None,
    shelved: bool,
) -> None:
    """Call it in the transaction that saves the episode. `is_new` says that it first has this verdict."""
    if once_as == "late" and notifications.was_seen_live(database, episode):
        return
    state = notifications.state(database, episode)
    event = _event_of(state)
    for name, receiver in receivers.items():
        told, is_wanted = (
            notifications.notified(database, name, monitor, episode),
            receiver.wants(event, monitor),
        )
        is_followed = state.open and not once_as
        if is_new and is_wanted and not (is_followed or shelved or receiver.escalate_after):
            kind = once_as if once_as and event == "alarm" else event
            notifications.add(database, name, QueuedEvent(kind, monitor, now(), episode))
        if told or (is_wanted and is_followed):
            told = told or Notified(name, monitor, episode)
            _apply(database, told, _step(receiver, told, state, shelved))


def follow_up(database: Database, receivers: Mapping[str, Receiver], is_mine: Callable[[str], bool]) -> None:
    def due() -> Iterator[tuple[Notified, _Step]]:
        shelves = shelving.shelved(database)
        for told, state in notifications.followed(database):
            if told.receiver in receivers and is_mine(told.monitor):
                shelved = shelving.until(shelves, told.monitor) is not None
                if (step := _step(receivers[told.receiver], told, state, shelved)) != (told, None):
                    yield told, step

    # It looks first without the turn to write, which the workers need.
    if any(due()):
        with database.writing():
            for told, step in due():
                _apply(database, told, step)


def _apply(database: Database, told: Notified, step: _Step) -> None:
    kept, kind = step
    if kept:
        notifications.keep(database, kept)
    else:
        notifications.drop(database, told)
    if kind:
        notifications.add(database, told.receiver, QueuedEvent(kind, told.monitor, now(), told.episode))


def _event_of(state: EpisodeState) -> Literal["alarm", "change", "sensor_fault", "review"]:
    if state.verdict == "anomaly":
        return "alarm"
    if state.kind == "change":
        return "change"
    return "sensor_fault" if state.kind == "instrument" else "review"


def _step(receiver: Receiver, told: Notified, state: EpisodeState, shelved: bool) -> _Step:
    event = _event_of(state)
    if shelved and (state.open or told.event in ("alarm", "abandoned")):
        return told._replace(held=True), None
    if told.event == "abandoned":
        return None, "abandoned" if receiver.wants("alarm_end", told.monitor) else None
    if told.event == "alarm" and not (state.open and event == "alarm"):
        kept = told._replace(event="change") if state.kind == "change" else None
        return kept, "alarm_end" if receiver.wants("alarm_end", told.monitor) else None
    if not state.open:
        # A change that fades may resume, and is then no news.
        return told if told.event == "change" else None, None
    was_held = told.held
    if was_held:
        told = told._replace(held=False, since=now())
    if not receiver.wants(event, told.monitor):
        return told, None
    if event == "alarm":
        kind: EventKind | None = _of_open_alarm(receiver, told, state, was_held)
    else:
        kind = None if event == told.event else event
    return told._replace(event=event, sent=None) if kind else told, kind


def _of_open_alarm(
    receiver: Receiver, told: Notified, state: EpisodeState, was_held: bool
) -> EventKind | None:
    is_told = told.event == "alarm"
    if not is_told and not receiver.escalate_after:
        return "alarm"
    if state.answered:
        return None
    if receiver.escalate_after and not is_told:
        began = max(told.since, state.alarm_recorded or 0)
        return "reminder" if now() - began >= receiver.escalate_after.micros else None
    # Counting from the delivery keeps reminders from piling up for a receiver that is down.
    if told.sent is None:
        return None
    is_due = receiver.repeat is not None and now() - told.sent >= receiver.repeat.micros
    return "reminder" if is_due or was_held else None
