"""The words of a message. They are plain text, in which nothing from the plant can act as markup."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, get_args

from msgspec.structs import replace

from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.core.timestamps import UTC_TIME, iso, local
from offnominal_agent.store.episodes import Record, is_fixed_limit
from offnominal_agent.store.notifications import EventKind, QueuedEvent
from offnominal_agent.text import listed, printable

_MOST_IN_FULL = 3
_MOST_LINES = 10
_LEAST_SHARE = 0.1
_URGENCY: tuple[EventKind, ...] = get_args(EventKind)


class _Words(NamedTuple):
    title: str
    one: str
    many: str
    level: str
    """One of Apprise's types of notification, which services show as a colour."""


_WORDS: dict[EventKind, _Words] = {
    "alarm": _Words("Alarm", "alarm", "alarms", "failure"),
    "reminder": _Words(
        "Alarm not acknowledged", "alarm not acknowledged", "alarms not acknowledged", "failure"
    ),
    "part": _Words("Part flagged", "flagged part", "flagged parts", "failure"),
    "abandoned": _Words(
        "Alarm no longer watched", "alarm no longer watched", "alarms no longer watched", "warning"
    ),
    "stopped": _Words("Stopped watching", "monitor stopped watching", "monitors stopped watching", "warning"),
    "change": _Words("Lasting change", "lasting change", "lasting changes", "warning"),
    "sensor_fault": _Words("Sensor fault", "sensor fault", "sensor faults", "warning"),
    "late": _Words("Found in late data", "past fault in late data", "past faults in late data", "info"),
    "review": _Words("For review", "episode for review", "episodes for review", "info"),
    "alarm_end": _Words("Alarm ended", "alarm ended", "alarms ended", "success"),
    "watching": _Words("Watching again", "monitor watching again", "monitors watching again", "success"),
}
_MARKUP = (
    (re.compile(r"<(?![ =\d])"), "‹"),  # HTML, and the mentions of Slack, Teams and Discord
    (re.compile(r"(?<![^\W_])@|@(?=everyone|here)"), "＠"),
    (re.compile(r"\](?=[(\[:])"), "] "),  # Markdown's links
    (re.compile(r"=\?"), "= ?"),  # a mail header's encoded words
)
_ADDRESS = re.compile(r"(:(?=//)|\bwww(?=\.))", re.IGNORECASE)


class Link(str):
    """A line that is the address of a page."""


class Notice(NamedTuple):
    title: str
    lines: list[str]
    level: str = "info"


def compose(
    config: Config, events: Iterable[QueuedEvent], episode: Callable[[int], Record], room: int
) -> Notice:
    """One message for events that come oldest first. A summary lists as much as fits in `room` letters."""
    as_they_stand = (
        replace(each, kind="alarm") if each.kind == "reminder" and _answers(episode(each.episode)) else each
        for each in _latest(events)
    )
    news = sorted(as_they_stand, key=lambda event: _URGENCY.index(event.kind))
    if len(news) == 1:
        return _in_full(config, news[0], episode)
    counts = Counter(event.kind for event in news)
    machines = list(dict.fromkeys(event.monitor for event in news))
    where = listed([_inert(name, 50) for name in machines], 3)
    title = f"{', '.join(_counted(kind, count) for kind, count in counts.items())}: {where}"
    if len(news) <= _MOST_IN_FULL:
        each = [_in_full(config, event, episode) for event in news]
        lines = [line for one in each for line in ("", one.title, *one.lines)][1:]
    else:
        lines = _summary(config, news, episode, room - len(title))
    return Notice(title, lines, _WORDS[news[0].kind].level)


def trial(config: Config, receiver: str) -> Notice:
    text = f"This is a test of [notify.{receiver}]. Nothing is wrong. This link should open the review page:"
    return Notice("Test from offnominal", [text, Link(config.web.link)])


def _latest(events: Iterable[QueuedEvent]) -> Iterable[QueuedEvent]:
    """One for each episode or outage. An alarm whose end is waiting too is told as an alarm that is over."""
    found: dict[tuple[str, int], QueuedEvent] = {}
    for event in events:
        earlier = found.get(key := (event.monitor, event.episode))
        if not (earlier and earlier.kind in ("alarm", "reminder") and event.kind == "alarm_end"):
            found[key] = event
    return found.values()


def _in_full(config: Config, event: QueuedEvent, episode: Callable[[int], Record]) -> Notice:
    words = _WORDS[event.kind]
    title = f"{words.title}: {_inert(event.monitor)}"
    if not event.episode:
        return Notice(title, [*_outage(event), Link(config.web.page_of(event.monitor))], words.level)
    record = episode(event.episode)
    is_over = not record["open"] or record["verdict"] != "anomaly"
    if event.kind in ("alarm", "reminder") and is_over:
        title = f"Alarm, now over: {_inert(event.monitor)}"
    elif event.kind == "alarm" and _answers(record):
        title = f"Alarm, now answered: {_inert(event.monitor)}"
    advice = _advice(config, [event])
    lines = [*_readings(record), _times(event, record), *_answers(record), *advice, _link(config, event)]
    return Notice(title, lines, words.level)


def _outage(event: QueuedEvent) -> list[str]:
    name, since = _inert(event.monitor), _local(event.since)
    detail = [_detail(event)] if event.detail else []
    if event.kind == "stopped":
        return [f"{name} has not been watched since {since}, so its condition is not known.", *detail]
    return [f"{name} is watched again. It was not from {since} to about {_local(event.at)}.", *detail]


def _readings(record: Record) -> list[str]:
    """The summary speaks of the first channel."""
    has_expected = record["kind"] in ("machine", "change")
    has_expected &= not is_fixed_limit(record["kind"], record["model"], record["peak"])
    drivers = [Driver(**each) for each in record["drivers"]] if has_expected else []
    further = drivers if record["kind"] == "change" else drivers[1:]
    lines = [record["summary"], *(each.summary for each in further if each.share >= _LEAST_SHARE)]
    part = [f"Part {_inert(record['part'])}."] if record["part"] else []
    return [*part, *(f"{_inert(line, 300)}." for line in lines if line)]


def _times(event: QueuedEvent, record: Record) -> str:
    began, ended = _local(record["started"]), _local(record["ended"])
    if record["late"]:
        return f"This was from {began} to {ended}. It says nothing of the machine as it is now."
    if event.kind == "abandoned":
        return f"It began at {began}. Its monitor was removed, forgotten or reset, so the fault may remain."
    if event.kind == "part":
        return f"It was seen at {began}."
    if not record["open"]:
        return f"It lasted from {began} to {ended}."
    if record["verdict"] != "anomaly" and record["alarmed"]:
        return f"It is no longer an alarm, but the change that began at {began} is still there."
    return f"It began at {began}."


def _answers(record: Record) -> list[str]:
    lines = []
    if record["acknowledged_by"]:
        order = f", with work order {_inert(record['work_order'])}" if record["work_order"] else ""
        lines.append(f"Acknowledged by {_inert(record['acknowledged_by'])}{order}.")
    if record["label"]:
        lines.append(f"Labelled {record['label']} by {_inert(record['labelled_by'])}.")
    return lines


def _advice(config: Config, news: list[QueuedEvent]) -> list[str]:
    """Where one advice holds for all. It is the config's own text, so an address in it stays whole."""
    acted_on = (each for each in news if each.kind in ("alarm", "reminder", "part", "change"))
    monitors = {configured_name(each.monitor) for each in acted_on}
    monitor = config.monitors.get(monitors.pop()) if len(monitors) == 1 else None
    return [f"Advice: {_without_markup(monitor.advice)}"] if monitor and monitor.advice else []


def _summary(
    config: Config, news: list[QueuedEvent], episode: Callable[[int], Record], room: int
) -> list[str]:
    alike: defaultdict[tuple[EventKind, str], list[QueuedEvent]] = defaultdict(list)
    for event in news:
        alike[event.kind, event.monitor if event.episode else event.detail].append(event)
    ending = [*_advice(config, news), Link(config.web.link)]
    lines: list[str] = []
    left = len(news)
    for events in list(alike.values())[:_MOST_LINES]:
        entry = _entry(config, events, episode)
        if lines and len("\n".join([*lines, *entry, f"And {left:,} more.", *ending])) > room:
            break
        lines += entry
        left -= len(events)
    return [*lines, *([f"And {left:,} more."] if left else []), *ending]


def _entry(config: Config, events: list[QueuedEvent], episode: Callable[[int], Record]) -> list[str]:
    last = events[-1]
    title = _WORDS[last.kind].title
    if not last.episode:
        names = listed([_inert(event.monitor) for event in events], 5)
        return [f"{title}: {names}." + (f" {_detail(last)}" if last.detail else "")]
    record = episode(last.episode)
    count = f", {len(events):,} times since {_local(events[0].at)}. The last" if len(events) > 1 else ""
    over = " It is over." if last.kind in ("alarm", "reminder") and not record["open"] else ""
    text = f"{title}: {_inert(last.monitor)}{count}: {_inert(record['summary'], 300)}.{over}"
    return [text, _link(config, last)]


def _link(config: Config, event: QueuedEvent) -> Link:
    return Link(f"{config.web.link}episodes/{event.episode}")


def _counted(kind: EventKind, count: int) -> str:
    return f"{count:,} {_WORDS[kind].one if count == 1 else _WORDS[kind].many}"


def _local(time: int | str) -> str:
    """In this box's zone, as the pages show it."""
    return local(iso(time) if isinstance(time, int) else time, "%Y-%m-%d %H:%M:%S %Z")


def _detail(event: QueuedEvent) -> str:
    text = _inert(UTC_TIME.sub(lambda found: _local(found[0]), event.detail), 300).rstrip(".")
    return f"Cause: {text}." if event.kind == "stopped" else f"{text}."


def _inert(text: str, longest: int = 100) -> str:
    """Many services read even plain text as Markdown, so escaping by format would not be enough."""
    clipped = text if len(text) <= longest else text[: longest - 1] + "…"
    return _ADDRESS.sub(r"\1 ", _without_markup(clipped))


def _without_markup(text: str) -> str:
    text = printable(" ".join(text.split()))
    for pattern, harmless in _MARKUP:
        text = pattern.sub(harmless, text)
    return text
