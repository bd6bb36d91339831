"""Which of an object's fields give its time, and which others hold a time and so are no channel."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from offnominal_agent.core.date_spellings import is_time_of_day, spelling_of
from offnominal_agent.core.field_names import hints_at_time, is_named, key_of
from offnominal_agent.core.samples import DAY
from offnominal_agent.formats.common.json_parse import Node

TimeKind = Literal["moment", "date", "time of day"]

USUAL_NAMES = ("sourcetimestamp", "timestamp", "time", "datetime", "ts", "timestamp_ms", "servertimestamp")
_NAMES = (*USUAL_NAMES, "@timestamp", "unixtime", "_time")
_DATE_NAMES = ("date", "datum", "fecha")
_DURATION = re.compile(
    r"(^on|^off|up|run|running|down|idle|cycle|life|cpu|work|working|operating|total|active)time"
    r"|elapsed|duration|hours|laufzeit|betriebszeit"
)
_OTHER_EVENT = re.compile(
    r"boot|install|calib|service|maint|expir|due|build|firmware|manufactur|since|reset|next|.start|minute"
    r"|last(?!changed|seen|updat)"
)
_AFTERWARDS = re.compile(r"receiv|sent|server|updat|publish|ingest|^end|stop")

EARLIEST = 10**9
"""`t` is also a temperature, and an inner `time` a duration. From this count on, in 2001, each is a time."""
# Templates check values by the same patterns, and leave any that fits none to the general mapping.
_DATE = r"^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})"
DATE_TEXT = rf"{_DATE}$"
WRITTEN_MOMENT = rf"{_DATE}[T ]\d\d?:\d\d"
MOMENT_TEXT = rf"{WRITTEN_MOMENT}|^\d{{10,19}}(?:\.\d+)?$"
TIME_OF_DAY_TEXT = r"^\d\d?:\d\d(?::\d\d)?$"
MAY_BE_TIME = r"^\d{8}|\d:\d|\d[-/.年]\d\d?[-/.月]\d|\d\W{0,2}[A-Za-z]{3,9}\W?\d\d|[A-Za-z]{3}\W\d\d?\W+\d"
MAY_BE_MOMENT = r"\d[T ,]+\d\d?:\d\d"
_KNOWN: tuple[tuple[re.Pattern[str], TimeKind], ...] = (
    (re.compile(MOMENT_TEXT), "moment"),
    (re.compile(DATE_TEXT), "date"),
    (re.compile(TIME_OF_DAY_TEXT), "time of day"),
)
_may_be_time, _may_be_moment = re.compile(MAY_BE_TIME).search, re.compile(MAY_BE_MOMENT).search


class TimeKeys(NamedTuple):
    named: str | None
    is_set: bool
    """Whether `time_field` names it."""
    in_doubt: bool
    """Whether `named` is a `t` that only its value can tell from a channel."""
    spare: tuple[str, ...]
    """Further keys with a name that only a time has."""
    hinted: tuple[str, ...] = ()
    """Keys that hold a time if their value looks like one, the likeliest first."""
    unrelated: tuple[str, ...] = ()
    """The same, for the time of something else, such as the last service."""
    free: tuple[str, ...] = ()
    """Keys under which a full date and time is taken where nothing else gives one."""


def named_keys(keys: Sequence[str], time_field: str | None, *, t_is_time: bool = False) -> TimeKeys:
    spelled = {key.lower(): key for key in keys}
    usual = [spelled[name] for name in _NAMES if name in spelled]
    is_set = time_field in keys or any(is_named(key, time_field) and key != "T" for key in keys)
    if is_set:
        named = time_field if time_field in keys else next(key for key in keys if is_named(key, time_field))
    else:
        named = usual[0] if usual else "t" if "t" in keys else None
    spare = sorted(key for key in keys if key.lower() in _NAMES and key != named)
    return TimeKeys(named, is_set, named == "t" and not (is_set or t_is_time), tuple(spare))


def with_guesses(time: TimeKeys, open_keys: Iterable[str]) -> TimeKeys:
    """`open_keys` are those that have no other part to play."""
    keys = [key for key in open_keys if key != time.named and key not in time.spare and key != "T"]
    keys = [key for key in keys if not _DURATION.search(key_of(key))]
    keys.sort(key=lambda key: (_AFTERWARDS.search(key_of(key)) is not None, key))
    unrelated = {key for key in keys if _OTHER_EVENT.search(key_of(key))}
    return time._replace(
        hinted=tuple(key for key in keys if hints_at_time(key) and key not in unrelated),
        unrelated=tuple(key for key in keys if hints_at_time(key) and key in unrelated),
        free=tuple(key for key in keys if not hints_at_time(key) and key not in unrelated),
    )


def time_in(node: Node, keys: TimeKeys, *, doubt: bool, guess: bool) -> tuple[str, ...]:
    """The key of its time, or those of its date and its time of day.

    With `doubt`, even a key that is named as a time must look like one. With `guess`, any may be it.
    """
    named = keys.named
    if named and (doubt or keys.in_doubt) and not looks_like_time(node[named]):
        named = None
    if named and not (keys.spare or keys.hinted):
        return (named,)
    own = kind_of(node[keys.named]) if keys.named else None
    if named and (own == "moment" or type(node[named]) is list or (keys.is_set and not own)):
        return (named,)
    candidates = [
        *([keys.named] if keys.named else ()),
        *(keys.spare if own == "time of day" or keys.is_set else ()),
        *(keys.hinted if guess else ()),
    ]
    first = {kind_of(node[key]): key for key in reversed(candidates)} if candidates else {}
    if "date" in first and "time of day" in first:
        return first["date"], first["time of day"]
    if found := first.get("moment") or named:
        return (found,)
    if not guess:
        return ()
    for key in keys.free:
        if type(text := node[key]) is str and _may_be_moment(text) and kind_of(text) == "moment":
            return (key,)
    return (first["date"],) if key_of(first.get("date", "")) in _DATE_NAMES else ()


def kind_of(value: Any) -> TimeKind | None:
    if type(value) is not str:
        return "moment" if type(value) in (int, float) and value >= EARLIEST else None
    for pattern, kind in _KNOWN:
        if pattern.match(value):
            return kind
    if len(value) > 60 or not _may_be_time(value):
        return None
    if is_time_of_day(value):
        return "time of day"
    spelling = spelling_of(value)
    return None if spelling is None else "moment" if "%M" in spelling.format else "date"


def looks_like_time(value: Any) -> bool:
    if type(value) is list:
        value = value[0] if value else None
    return kind_of(value) in ("moment", "date")


def says_utc(key: str) -> bool:
    return "utc" in key.lower() and re.search(r"(?i)utc ?[-+]\d", key) is None


def may_belong(inner: Any, outer: Any, slack: int = 2) -> Any:
    """Whether an inner object's time can be one, in a message of this time. Takes arrays too."""
    return (inner - outer < slack * DAY) & (outer - inner < slack * 180 * DAY)
