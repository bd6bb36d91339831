"""IO-Link process data: bytes, sent as hex or as a list, whose bit fields the device's IODD describes."""

import re
import struct
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Any

from offnominal_agent.config.schema import BitField, Monitor
from offnominal_agent.core.readings import Unreadable
from offnominal_agent.core.samples import MISSING
from offnominal_agent.formats.common.content import Values
from offnominal_agent.formats.common.doubts import Doubts
from offnominal_agent.formats.common.errors import MAX_FIELDS

_NAME = re.compile(
    r"(?:(?<![a-z])(?:pd_?(?:in|out)|io-?link)|(?P<any>process_?(?:data_?(?:in|out)?|in|out)(?:puts?)?))"
    r"(?:[._/]?(?:get)?(?:data|value|raw|hex|bytes))*$",
    re.IGNORECASE,
)
_BETWEEN_BYTES = re.compile(r"0[xX]|[ ,:-]")


class ProcessData:
    def __init__(self, monitor: Monitor, sentinels: Collection[float], doubts: Doubts) -> None:
        self._table, self._sentinels, self._doubts = monitor.process_data, sentinels, doubts
        self.has_table = bool(self._table)
        self._rows = lru_cache(maxsize=MAX_FIELDS)(self._rows_for)

    def may_be_in(self, name: str) -> bool:
        return _named(name) is not None or (self.has_table and bool(self._rows(name)))

    def read(self, name: str, value: Any, *, is_wanted: bool) -> Values | None:
        """The channels in it. None unless it is process data."""
        if not self.may_be_in(name):
            return None
        rows, packed = self._rows(name), _bytes_of(value)
        if rows:
            return {channel: self._reading(channel, row, value, packed) for channel, row in rows.items()}
        named = _named(name)
        # A list that is merely called "process data" is as likely a list of readings.
        if not packed or (type(value) is list and named and named["any"]):
            return None
        if not is_wanted:
            return {name: MISSING}
        self._doubt(
            name,
            value,
            "is process data, whose bits only the device's manual explains. Say which hold each channel: "
            f'process_data.NAME = {{ field = "{name}", bit_offset = 0, bit_length = 16, scale = 0.1 }}',
        )
        return {name: MISSING}

    def _rows_for(self, name: str) -> dict[str, BitField]:
        """A part of the name is enough where the field is known as process data."""
        whole, is_known = name.casefold(), _named(name) is not None
        return {
            channel: row
            for channel, row in self._table.items()
            if (part := row.field.casefold()) == whole
            or whole.endswith(f".{part}")
            or (is_known and re.search(rf"{re.escape(part)}(?!(?<=\d)\d)", whole))
        }

    def _reading(self, channel: str, row: BitField, value: Any, packed: bytes | None) -> float:
        if value is None or value == "":
            return MISSING
        needed = row.bit_offset + row.bit_length
        if type(value) is not int and (packed is None or 8 * len(packed) < needed):
            self._doubt(
                channel, value, f"is not {needed} bits of hex or bytes. Check process_data.{channel}."
            )
            return MISSING
        whole = value if packed is None else int.from_bytes(packed)
        bits = whole >> row.bit_offset & (1 << row.bit_length) - 1
        if row.type == "float":
            raw = struct.unpack(">f", bits.to_bytes(4))[0]
        else:
            is_negative = row.type == "signed" and bits >> (row.bit_length - 1)
            raw = bits - (1 << row.bit_length) if is_negative else bits
        # Twelve digits make 48.3 of 483 times 0.1, as a history file has it.
        number = float(f"{raw * row.scale + row.offset:.12g}")
        return MISSING if raw in self._sentinels or abs(number) == float("inf") else number

    def _doubt(self, name: str, value: Any, cause: str) -> None:
        text = str(value)[:80]
        self._doubts.unread.setdefault(name, (text, Unreadable(f'"{text}" {cause}', "process_data")))


@lru_cache(maxsize=1 << 15)
def _named(name: str) -> re.Match[str] | None:
    return _NAME.search(name[-80:])


def _bytes_of(value: Any) -> bytes | None:
    with suppress(ValueError, TypeError):
        if type(value) is str:
            digits = _BETWEEN_BYTES.sub("", value)
            return bytes.fromhex("0" * (len(digits) % 2) + digits)
        if type(value) is list:
            return bytes(value)
    return None
