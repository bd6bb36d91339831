"""Finds the frame in a message: an image file, raw or as base64, alone or in JSON."""

import base64
import re
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

from offnominal_agent.config import Monitor
from offnominal_agent.core.field_names import is_named
from offnominal_agent.core.frame import BMP, IMAGE_FORMATS, JPEG, PNG, TIFF, Frame
from offnominal_agent.core.message import Message
from offnominal_agent.core.topics import Topics
from offnominal_agent.formats.common.errors import MAX_DEPTH, MAX_NAME, Refusal, check_name, check_width
from offnominal_agent.formats.common.json_parse import Node, dotted, parse
from offnominal_agent.formats.common.timestamps import UNSET, Calendar, stamp
from offnominal_agent.formats.json import clock

REASONS = (
    "empty",
    "bad_json",
    "no_asset",
    "retained",
    "too_large",
    "too_deep",
    "too_many_assets",
    "unreadable",
)
_BASE64_IMAGE = re.compile(r"(?:data:[^,]{0,100},)?(?=/9j/|_9j_|iVBORw|Qk.{6}AAAA|SUkqA|TU0AK)")
"""Up to where the base64 of an image starts."""
_PART_KEYS = ("partid", "serial", "serialnumber", "serialno", "barcode", "part")
_SHORT_FIELD = re.compile(rb'"[^"]{1,256}"\s*:\s*(?:"(?:[^"\\]|\\.){0,256}"|[-+.\deE]{1,32})(?=\s*[,}])')
_LEGIBLE_BYTES = 4096


class UnreadablePart(Refusal):
    """The message names a part but holds no image of it. A line may be waiting for its verdict."""

    def __init__(self, refusal: Refusal, asset: str, frame: Frame) -> None:
        super().__init__(refusal.reason, refusal.cause)
        self.asset, self.frame = asset, frame


class FrameReader:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._topics, self._calendar = monitor, Topics(monitor), Calendar.of(monitor)
        self.per_asset = self._topics.per_asset

    def read(self, message: Message) -> tuple[str, Frame]:
        """The asset, or "" where there is one camera, and its frame. Raises Refusal."""
        if message.retained:
            raise Refusal("retained", "it is a retained frame, which may be of any age")
        if message.oversized:
            return self._frame(message, _legible(message.payload), b"")
        if _is_image(message.payload):
            return self._frame(message, {}, message.payload)
        text = message.payload.removeprefix(BOM_UTF8).strip()
        if not text:
            raise Refusal("empty", "it is empty")
        fields: Node = {}
        try:
            if text.startswith(b"{"):
                fields = _flattened(parse(text))
            body = _unpacked(self._image(fields) if fields else text.decode("ascii", "replace"))
        except Refusal as refusal:
            fields = fields or _legible(text)
            if not self._part(fields):
                raise
            raise UnreadablePart(refusal, *self._frame(message, fields, b"")) from None
        return self._frame(message, fields, body)

    def identify(self, message: Message, *, skims: bool = False) -> tuple[str, str | None]:
        """The asset and the part of a message that was refused, as far as it names them.

        If it `skims`, it looks only at the message's two ends.
        """
        text = message.payload.removeprefix(BOM_UTF8).strip()
        asset, fields = "", _legible(text)
        if text.startswith(b"{") and not skims:
            with suppress(Refusal):
                fields = _flattened(parse(text))
        with suppress(Refusal):
            asset = self._asset(message, fields)
        return asset, self._part(fields)

    def _frame(self, message: Message, fields: Node, body: bytes) -> tuple[str, Frame]:
        time = self._time(fields, message.received)
        frame = Frame(
            body,
            time or message.received,
            self._part(fields),
            oversized=message.oversized,
            timed=bool(time),
            mode=self._product(fields),
        )
        return self._asset(message, fields), frame

    def _image(self, fields: Node) -> Any:
        if named := self._monitor.image_field:
            if named not in fields:
                raise Refusal("unreadable", f'it has no field "{named}"; check image_field')
            return fields[named]
        found = [key for key, value in fields.items() if type(value) is str and _BASE64_IMAGE.match(value)]
        if len(found) > 1:
            raise Refusal("unreadable", f"it holds several images ({', '.join(found)}); set image_field")
        return fields[found[0]] if found else None

    def _part(self, fields: Node) -> str | None:
        spelled = {re.sub(r"[\W_]", "", key.lower()): key for key in fields}
        obvious = next((spelled[key] for key in _PART_KEYS if key in spelled), "")
        part = fields.get(self._monitor.part_field or obvious)
        return str(part)[:MAX_NAME] if type(part) in (str, int) else None

    def _product(self, fields: Node) -> str | None:
        key = next((key for key in fields if is_named(key, self._monitor.mode)), "")
        product = fields.get(key) if key else None
        if type(product) is float and product.is_integer():
            product = int(product)
        return str(product).strip()[:MAX_NAME] if type(product) in (str, int, float, bool) else None

    def _time(self, fields: Node, received: int) -> int:
        """A part needs its verdict more than its time, so one that cannot be read counts as none."""
        keys = clock.named_keys(tuple(fields), self._monitor.time_field)
        for key in clock.time_in(fields, keys, doubt=False, guess=False)[:1]:
            with suppress(Refusal):
                return stamp(fields[key], self._calendar, received)
        return UNSET

    def _asset(self, message: Message, fields: Node) -> str:
        asset, key = self._topics.asset(message.topic), self._monitor.asset_field
        if key and (key in fields or not message.oversized):
            if type(fields.get(key)) not in (str, int) or fields[key] == "":
                raise Refusal("no_asset", f'no field "{key}" names the asset; check asset_field')
            asset = f"{asset}/{fields[key]}" if asset else str(fields[key])
        check_name(asset)
        return asset


def _is_image(payload: bytes) -> bool:
    # Text may begin with a BMP's two letters, but not with the zeros that follow them.
    return payload.startswith((JPEG, PNG, *TIFF)) or (payload.startswith(BMP) and payload[6:9] == bytes(3))


def _flattened(node: Node, prefix: str = "", depth: int = 0) -> Node:
    """With dotted names for nested fields."""
    check_name(prefix)
    fields: Node = {}
    for key, value in node.items():
        if type(value) is dict and depth < MAX_DEPTH:
            fields |= _flattened(value, dotted(prefix, key), depth + 1)
        else:
            fields[dotted(prefix, key)] = value
        check_width(len(fields))
    return fields


def _legible(text: bytes) -> Node:
    """The short fields at either end of a JSON object that cannot be read whole."""
    fields: Node = {}
    if text.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
        for field in _SHORT_FIELD.findall(text[:_LEGIBLE_BYTES] + b"\0" + text[-_LEGIBLE_BYTES:]):
            with suppress(Refusal):
                fields = parse(b"{%s}" % field) | fields
    return fields


def _unpacked(text: Any) -> bytes:
    if type(text) is str and (start := _BASE64_IMAGE.match(text)):
        with suppress(ValueError):
            # Some senders leave the padding off, and too much of it does no harm.
            return base64.urlsafe_b64decode(text[start.end() :] + "==")
    raise Refusal("unreadable", f"it holds no {IMAGE_FORMATS}, raw or as base64")
