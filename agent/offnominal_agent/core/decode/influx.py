"""Influx line protocol: `measurement,tag=text field=1.5,count=4i 1772438400000000000`, a point a line."""

import re
from typing import Any

from offnominal_agent.core.decode.reader import Reader
from offnominal_agent.core.decode.refusal import Refusal, check_width
from offnominal_agent.core.decode.series import field_names, series_of

_KEY = r"(?:[^\\ ,=\n]++|\\.)++"
_VALUE = r'"(?:[^\\"]++|\\.)*+"|[^ ,="]++'
_MEASUREMENT = r"(?:[^\\ ,\n]++|\\.)++"
_HEAD = rf"{_MEASUREMENT}(?:,{_KEY}={_MEASUREMENT})*+"
_START = re.compile(rf"(?:#.*+\s++)*+{_HEAD} ++{_KEY}=")
_LINE = re.compile(rf"({_HEAD}) ++((?:{_KEY}=(?:{_VALUE}),?+)++)(?: ++(\S++))?")
_FIELD = re.compile(rf"({_KEY})=({_VALUE})")
_PART = re.compile(_MEASUREMENT)
_TAG = re.compile(rf"({_KEY})=(.*)")
_ESCAPE = re.compile(r'\\([ ,="\\])')
_SWITCHES = {"t": "1", "T": "1", "f": "0", "F": "0"}


def is_line_protocol(text: str) -> bool:
    return _START.match(text) is not None


def read_lines(text: str, prefix: str, reader: Reader) -> None:
    groups: dict[tuple[str, ...], tuple[list[Any], list[str]]] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line[0] == "#":
            continue
        try:
            head, pairs, time = (
                _split_escaped(line) if "\\" in line or '"' in line or "  " in line else _split(line)
            )
            identity = (head, *pairs[::2])
            times, cells = groups.get(identity) or groups.setdefault(identity, ([], []))
            times.append(int(time))
        except ValueError:
            raise Refusal("bad_influx", f"line {number} is not `measurement,tags fields time`") from None
        cells.extend(pairs[1::2])
    for (head, *keys), (times, cells) in groups.items():
        measurement, tags = _read_head(head)
        asset = reader.asset(tags.pop(reader.fields.monitor.asset_field or "", None))
        series = series_of(measurement, tags)
        names = reader.names(asset, series, field_names(prefix, series, keys))
        for at in range(len(keys)):
            cells[at :: len(keys)] = _plain(cells[at :: len(keys)])
        reader.add_rows(asset, names, times, cells)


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


def _read_head(head: str) -> tuple[str, dict[str, str]]:
    check_width(head.count(","))
    measurement, *parts = _PART.findall(head) or [""]
    tags = [found for part in parts if (found := _TAG.fullmatch(part))]
    if not measurement or len(tags) < len(parts):
        raise Refusal("bad_influx", "a line does not start with `measurement,tag=text`")
    return _unescape(measurement), {_unescape(tag[1]): _unescape(tag[2]) for tag in tags}


def _plain(values: list[str]) -> list[str]:
    """Strips the marks of type: 4i, 4u, t, f and quotes."""
    if all(map(str.isdigit, [value[-1] for value in values])):
        return values
    return [
        value[1:-1] if value[0] == '"' else value[:-1] if value[-1] in "iu" else _SWITCHES.get(value, value)
        for value in values
    ]


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text
