"""JSON as devices write it."""

import re
from typing import Any

import msgspec

from offnominal_agent.formats.common.errors import Refusal, check_items, too_deep

Node = dict[str, Any]

_STRICT = msgspec.json.Decoder()
_ANY_EXPONENT = msgspec.json.Decoder(float_hook=float)
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|[-+]?(?:nan|inf(?:inity)?|ovf)', re.I | re.DOTALL)


def parse(payload: bytes) -> Any:
    check_items(payload, b"{", b"[")
    try:
        try:
            return _STRICT.decode(payload)
        except msgspec.DecodeError:
            # Firmware prints a failed reading as NaN or inf, and sends a C string with its final zero.
            mended = _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", payload.rstrip(b"\0"))
            return _ANY_EXPONENT.decode(mended)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal("bad_json", f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise too_deep() from None


def take(node: Node, path: str) -> Any:
    """Removes and returns the field with this name, dotted if it is nested. None if there is none."""
    if path in node:
        return node.pop(path)
    head, _, rest = path.partition(".")
    return take(node[head], rest) if rest and type(node.get(head)) is dict else None


def has(node: Node, path: str) -> bool:
    head, _, rest = path.partition(".")
    return path in node or (bool(rest) and type(node.get(head)) is dict and has(node[head], rest))


def dotted(prefix: str, key: object) -> str:
    return f"{prefix}.{key}" if prefix else str(key)
