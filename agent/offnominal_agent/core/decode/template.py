"""The fast way through a run of plain JSON objects that all have the same keys.

The keys are compiled into a msgspec struct, so a message costs one call. Whatever the struct does not accept
goes to the general mapping, and both give the same rows.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from offnominal_agent.core.decode.fields import Fields
from offnominal_agent.core.decode.keys import EARLIEST, TIME_TEXT, keys_of
from offnominal_agent.core.decode.stamps import UNSET, stamps
from offnominal_agent.core.decode.syntax import Node, dotted
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import Times

MAX_TEMPLATE_BYTES = 2**16
Role = Literal["reading", "skipped", "time", "t as time", "t as reading"]
Outline = tuple[tuple[str, "Role | Outline"], ...]
_TYPES: dict[Role, Any] = {
    "reading": float | bool | str | None,
    "skipped": float | bool | str | None,
    "time": int | float | str | None,
    "t as time": Annotated[int, Meta(ge=EARLIEST)]
    | Annotated[float, Meta(ge=EARLIEST)]
    | Annotated[str, Meta(pattern=TIME_TEXT)],
    "t as reading": Annotated[float, Meta(lt=EARLIEST)] | None,
}


class Template:
    def __init__(self, outline: Outline, is_one_value: bool) -> None:
        self._paths: dict[str, str] = {}
        self._time: attrgetter[Any] | None = None
        self._decode = msgspec.json.Decoder(self._struct(outline, "", "")).decode
        self._readings = attrgetter(*self._paths.values())
        self._is_one_value = is_one_value
        self.keys = tuple(self._paths)

    def names(self, tag: str) -> tuple[str, ...]:
        return (tag,) if tag and self._is_one_value else tuple([dotted(tag, key) for key in self.keys])

    def match(self, messages: Sequence[Message], start: int) -> list[Any]:
        """The records of the messages from `start` up to the first that does not fit."""
        records = []
        decode = self._decode
        for at in range(start, len(messages)):
            message = messages[at]
            if message.retained or message.oversized or len(message.payload) > MAX_TEMPLATE_BYTES:
                break
            try:
                records.append(decode(message.payload))
            except (msgspec.DecodeError, UnicodeDecodeError):
                break
        return records

    def times(self, records: list[Any], received: list[int], fields: Fields) -> Times:
        if self._time is None:
            return np.full(len(records), UNSET)
        return stamps(list(map(self._time, records)), fields.zone, received)

    def cells(self, records: list[Any]) -> list[Any]:
        """The readings as they were sent, row after row."""
        rows = map(self._readings, records)
        return list(rows if len(self.keys) == 1 else chain.from_iterable(rows))

    def _struct(self, outline: Outline, name: str, path: str) -> Any:
        members = []
        for at, (key, role) in enumerate(outline):
            inner_name, inner_path = dotted(name, key), dotted(path, f"f{at}")
            kind = self._struct(role, inner_name, inner_path) if isinstance(role, tuple) else _TYPES[role]
            members.append((f"f{at}", kind, msgspec.field(name=key)))
            if role in ("time", "t as time"):
                self._time = attrgetter(inner_path)
            elif (
                role in ("reading", "t as reading")
                and self._paths.setdefault(inner_name, inner_path) != inner_path
            ):
                raise ValueError("two fields have one name")
        return msgspec.defstruct("Record", members, forbid_unknown_fields=True, gc=False)


def template_for(document: Any, time_field: str | None) -> Template | None:
    """None unless the document is one row of plain readings."""
    if type(document) is not dict or "." in (time_field or ""):
        return None
    try:
        outline = _outline(document, time_field, is_root=True)
        is_one_value = keys_of(document, time_field).shape == "value"
        return _compiled(outline, is_one_value)
    except (ValueError, TypeError):
        # Also raised by msgspec, for a key that it cannot compile.
        return None


_compiled = lru_cache(maxsize=256)(Template)


def _outline(node: Node, time_field: str | None, *, is_root: bool) -> Outline:
    keys = keys_of(node, time_field)
    is_timed = keys.time_key(node) is not None
    is_one_value = is_root and keys.shape == "value" and set(node) == {keys.value, *[keys.time] * is_timed}
    if not (keys.shape == "record" or is_one_value) or (keys.time and not is_root) or "" in node:
        raise ValueError("its values decide what it means")
    outline: list[tuple[str, Role | Outline]] = []
    for key, value in node.items():
        if type(value) is list or (type(value) is dict and (is_one_value or key in keys.skipped)):
            raise ValueError("it is more than one row of plain readings")
        if type(value) is dict:
            outline.append((key, _outline(value, time_field, is_root=False)))
        elif key == keys.time and keys.time_in_doubt:
            outline.append((key, "t as time" if is_timed else "t as reading"))
        else:
            outline.append(
                (key, "time" if key == keys.time else "skipped" if key in keys.skipped else "reading")
            )
    return tuple(outline)
