"""A file of payloads: one on each line, perhaps after a time and a topic, or the items of a JSON array."""

import json
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.raw_table import MAX_LINE, open_text, whole_lines

BLOCK_BYTES = 4 << 20
_JSON = r"""(?:\[\s*)*\{\s*(?:"|$)|\[[-\d][-+\d.,eE ]*\]\s*$"""
_LINE_PROTOCOL = re.compile(r"""(?:[^\s\\]|\\.)+ [^\s=]+=[-\d"tfTF]\S* \d{10,19}\s*$""")
_TIME = r'(?:"?(\d[^\t;|"]{0,40}?\d(?:Z| ?[AP]M)?)"?[\t;,| ]++(?!\d\d?:\d|[AP]M\b))?'
_LOGGED = re.compile(_TIME + r'"?([^\t;,|"{\[]{0,1024}?)"?[\t;,| ]*+("?[{\[].*)')
_LOGGED_VALUE = re.compile(_TIME + r"([^\s;,|/]*+/[^\s;,|]*+)[\t;,| ]+(.*)")
_REMARKS = re.compile(r"(?m)^(?:#|//|```).*\n?")
"""Lines that are no part of any payload."""
_AFTER_ITEM = re.compile(r"\s*(,\s*|\]\s*\Z)")
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)


class Logged(NamedTuple):
    time: str | None
    topic: str | None
    payload: str


def holds_payloads(start: str) -> bool:
    """Given the start of a file's text."""
    lines = [line for line in _REMARKS.sub("", start).splitlines()[:20] if line.strip()]
    is_json = re.match(_JSON, "\n".join(lines), re.MULTILINE) is not None
    return is_json or any(_LINE_PROTOCOL.match(line) or _is_logged(line) for line in lines[:2])


def _is_logged(line: str) -> bool:
    value = _LOGGED_VALUE.fullmatch(line.strip())
    # With a separator between them, a time, a topic and a bare value are a long table.
    if value and ":" in (value[1] or "") and not re.search(r"[\t;,|]", line):
        return True
    found = _LOGGED.fullmatch(line.strip())
    return bool(found and (found[1] or "/" in found[2]) and re.match(r'"?\[?\{\s*".*[}\]]"?$', found[3]))


class PayloadLines:
    def __init__(self, path: Path, encoding: str, start: str) -> None:
        self.path, self.encoding = path, encoding
        first, *more = _REMARKS.sub("", start).strip().splitlines() or [""]
        self._is_spread = first[:1] in ("[", "{") and not (
            first.rstrip()[-1] in "]}" and more and _is_whole(first)
        )
        self._is_spread &= first[0] == "[" or first.strip() == "{"
        self.is_log = any(map(_is_logged, [first, *more[:1]])) or {"topic", "payload"} <= _keys(first)

    def place(self, line: int) -> str:
        return f"{self.path}, {'record' if self._is_spread else 'line'} {line}"

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Whole lines in UTF-8, with the number of the first."""
        line = 1
        for data in (
            self._respelled() if self._is_spread else whole_lines(self.path, self.encoding, BLOCK_BYTES)
        ):
            yield line, data
            line += data.count(b"\n")

    def _respelled(self) -> Iterator[bytes]:
        items = self._items()
        while lines := list(islice(items, 1 + BLOCK_BYTES // 1000)):
            yield "".join(lines).encode()

    def _items(self) -> Iterator[str]:
        """Each as one line. The text in hand always reaches a line's greatest length ahead."""
        with open_text(self.path, self.encoding) as file:
            text = _REMARKS.sub("", file.read(2 * MAX_LINE)).lstrip()
            gap = _AFTER_ITEM if text[0] == "[" else re.compile(r"(\s*,?\s*)")
            text, at = text.removeprefix("[").lstrip(), 0
            for record in count(1):
                if len(text) - at < MAX_LINE and (more := file.read(MAX_LINE)):
                    text, at = (text[at:] + more).lstrip(), 0
                try:
                    _, end = _DECODER.raw_decode(text, at)
                    if not (after := gap.match(text, end)):
                        raise ValueError("neither a comma nor the end of the array follows")
                except (ValueError, RecursionError) as error:
                    raise UserError(f"{self.place(record)} is not whole JSON: {error}.") from None
                yield text[at:end].replace("\n", " ") + "\n"
                at = after.end()
                if "]" in after[0] or (gap is not _AFTER_ITEM and at == len(text)):
                    return


def logged(line: str) -> Logged | None:
    """One line of a broker's log, as text or as JSON. None for its row of names."""
    if {"topic", "payload"} <= _keys(line):
        record = json.loads(line)
        time = next((str(record[key]) for key in record if key in ("tst", "time", "timestamp", "ts")), None)
        # Mosquitto 2.0 writes a Z even in front of an offset.
        time, payload = time and re.sub(r"Z(?=[-+]\d)", "", time), record["payload"]
        return Logged(time, str(record["topic"]), payload if type(payload) is str else json.dumps(payload))
    if not (found := _LOGGED.fullmatch(line) or _LOGGED_VALUE.fullmatch(line)):
        return None
    time, topic, payload = found.groups()
    return Logged(time, topic or None, payload[1:-1].replace('""', '"') if payload[:1] == '"' else payload)


def _keys(line: str) -> set[str]:
    return set(json.loads(line)) if line[:1] == "{" and '"payload"' in line and _is_whole(line) else set()


def _is_whole(text: str) -> bool:
    try:
        _DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True
