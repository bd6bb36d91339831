"""Influx line protocol: `measurement,tag=text field=1.5,count=4i 1772438400000000000`, a point a line."""

import re

import numpy as np

from offnominal_agent.formats.common.content import members, numbered
from offnominal_agent.formats.common.errors import Refusal, check_width
from offnominal_agent.formats.common.plan import Label
from offnominal_agent.formats.common.reader import MANY

_KEY = r"(?:[^\\ ,=\n]++|\\.)++"
_VALUE = r'"(?:[^\\"]++|\\(?s:.))*+"|[^ ,="\n]++'
_MEASUREMENT = r"(?:[^\\ ,\n]++|\\.)++"
_HEAD = rf"{_MEASUREMENT}(?:,{_KEY}={_MEASUREMENT})*+"
_START = re.compile(rf"(?:#.*+\s++)*+{_HEAD} ++{_KEY}=")
_LINE = re.compile(rf"({_HEAD}) ++((?:{_KEY}=(?:{_VALUE}),?+)++)(?: ++(\S++))?")
_WHOLE_LINE = re.compile(rf"(?m)^[ \t]*+(?:(?!#){_HEAD} ++(?:{_KEY}=(?:{_VALUE}),?+)++)?+.*+")
"""A string may hold a line break."""
_FIELD = re.compile(rf"({_KEY})=({_VALUE})")
_PART = re.compile(_MEASUREMENT)
_TAG = re.compile(rf"({_KEY})=(.*)")
_ESCAPE = re.compile(r'\\([ ,="\\])')
_SWITCHES = {"t": "1", "T": "1", "f": "0", "F": "0"}
_PLAIN = r'[^ ,=\n"\\]'
_MOST_COLUMNS = 250
"""Each new set of fields compiles a pattern, at a cost that grows with their number."""

Series = dict[Label, tuple[list[int], list[str]]]
"""The times of each series, and its values row after row."""


def is_line_protocol(text: str) -> bool:
    return _START.match(text) is not None


def series_in(text: str) -> Series:
    return _uniform(text) or _grouped(text)


def _grouped(text: str) -> Series:
    groups: Series = {}
    lines = _WHOLE_LINE.findall(text) if '"' in text else text.split("\n")
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line[0] == "#":
            continue
        try:
            label, time, values = split_line(line)
        except ValueError:
            raise Refusal("bad_influx", f"line {number} is not `measurement,tags fields time`") from None
        times, cells = groups.get(label) or groups.setdefault(label, ([], []))
        times.append(time)
        cells.extend(values)
    return groups


def _uniform(text: str) -> Series | None:
    """What `_grouped` gives, found by column, where every line has a time and the first line's fields."""
    lines = text.rstrip("\n") + "\n"
    if lines.count("\n") < MANY:
        return None
    try:
        (_, *keys), _, _ = split_line(lines[: lines.index("\n")])
    except (ValueError, Refusal):
        return None
    if len(keys) > _MOST_COLUMNS:
        return None
    fields = ",".join(f"{re.escape(key)}=({_PLAIN}++)" for key in keys)
    words = re.split(rf'(?m)^([^#\s"\\][^ \n"\\]*+) {fields} ([0-9]{{1,20}}+)\r?\n', lines)
    # Between the lines that match there must be nothing.
    step = len(keys) + 3
    if any(words[::step]):
        return None
    heads, which = numbered(words[1::step])
    table = np.fromiter(words, object, len(words) - 1).reshape(-1, step)
    return {
        (head, *keys): (list(map(int, table[rows, -1].tolist())), table[rows, 2:-1].ravel().tolist())
        for head, rows in zip(heads, members(which), strict=True)
    }


def split_line(line: str) -> tuple[Label, int, list[str]]:
    """The measurement with its tags and then the fields' keys, the time, and the fields' values."""
    head, pairs, time = _split_escaped(line) if "\\" in line or '"' in line or "  " in line else _split(line)
    return (head, *pairs[::2]), int(time), pairs[1::2]


def _split(line: str) -> tuple[str, list[str], str]:
    """The measurement with its tags; each field's key and value in turn; the time."""
    head, _, rest = line.partition(" ")
    fields, _, time = rest.partition(" ")
    count = fields.count("=")
    check_width(count)
    pairs = fields.replace("=", ",").split(",", 2 * count)
    if len(pairs) != 2 * count or "" in pairs:
        raise ValueError(line)
    return head, pairs, time or "0"


def _split_escaped(line: str) -> tuple[str, list[str], str]:
    check_width(line.count("="))
    found = _LINE.fullmatch(line)
    if found is None:
        raise ValueError(line)
    pairs = [_unescape(part) for pair in _FIELD.findall(found[2]) for part in pair]
    return found[1], pairs, found[3] or "0"


def read_head(head: str) -> tuple[str, dict[str, str]]:
    check_width(head.count(","))
    measurement, *parts = _PART.findall(head) or [""]
    tags = [found for part in parts if (found := _TAG.fullmatch(part))]
    if not measurement or len(tags) < len(parts):
        raise Refusal("bad_influx", "a line does not start with `measurement,tag=text`")
    return _unescape(measurement), {_unescape(tag[1]): _unescape(tag[2]) for tag in tags}


def untyped(values: list[str]) -> list[str]:
    """Strips the marks of type: 4i, 4u, t, f and quotes."""
    if not "".join(values).encode().translate(None, b"0123456789.-"):
        return values
    return [
        value[1:-1] if value[0] == '"' else value[:-1] if value[-1] in "iu" else _SWITCHES.get(value, value)
        for value in values
    ]


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text
