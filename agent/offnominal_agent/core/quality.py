"""Whether a source vouches for a reading. Payloads and files share these rules."""

import re
from collections.abc import Collection
from typing import Any

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.field_names import is_named, key_of
from offnominal_agent.core.readings import Unreadable

_FLAG = re.compile(
    r"(opc|data|tag)?(quality|qualität)(code|flag)?|q|qc|qual|status(code)?"
    r"|(is)?(valid|good)|validity|success"
)
_GOOD_WORD = re.compile(r"good|gut|ok|true|valid|yes|normal|success|online|connected|active|$")
_BAD_WORD = re.compile(
    r"(?<![a-z])(bad|err|stale|no$|not.?(good|valid|ok|connected)|off.?line|disconnected|time.?out)"
    r"|uncertain|questionable|doubtful|suspect|invalid|fail|false|lost|substitut|schlecht"
)
_CODE = re.compile(r"(-?\d{1,18})(?:[.,]0*)?|0x([0-9a-f]{1,16})")
_STATUS_NAME = re.compile(r"status(good|bad|uncertain)")
"""As in Telegraf's "The operation succeeded. StatusGood (0x0)"."""
_CODE_KEYS = ("code", "value", "symbol", "name")
_GOOD_CODES = {"qc": (2, 3)}
"""By the flag's name, where these are good as well: the top two bits of OPC DA's byte, sent by themselves."""
_OPC_DA_GOOD = 192


def is_flag(name: str, monitor: Monitor) -> bool:
    """Whether a field beside a single value holds its quality."""
    return is_named(name, monitor.quality_field) or _FLAG.fullmatch(key_of(name)) is not None


def flag_for(name: str, others: Collection[str]) -> str | None:
    """The field that holds one channel's own quality, such as "amps quality" beside "amps"."""
    key = key_of(name)
    stems = (key, key.removesuffix("value"))
    wanted = {stem + ending for stem in stems if stem for ending in ("quality", "qc", "valid")}
    return next((other for other in others if key_of(other) in wanted), None)


def reads_as_quality(quality: Any) -> bool:
    """Whether a value can only be a flag, unlike a measured "weld quality" of 80."""
    plain = _plain(quality)
    if type(plain) is not str:
        return plain == _OPC_DA_GOOD
    return plain.startswith(("good", "true")) or _BAD_WORD.search(plain) is not None


def is_good(name: str, quality: Any, monitor: Monitor) -> bool:
    """Reads a truth value, OPC DA's byte, OPC UA's status code, or a word.

    Raises Unreadable for a word that is neither good nor bad, unless it may be a machine's status.
    """
    plain, key = _plain(quality), key_of(name)
    if plain is None or plain == "":
        return True
    if monitor.good_quality and (monitor.quality_field is None or is_named(name, monitor.quality_field)):
        return plain in map(_plain, monitor.good_quality)
    if isinstance(plain, str):
        return _is_good_word(plain, name, may_be_other=key.startswith("status"))
    if key.startswith("status"):
        # Either of the two top bits makes it uncertain or bad.
        return 0 <= plain < 0x4000_0000
    if key in _GOOD_CODES and plain < _OPC_DA_GOOD:
        return plain in _GOOD_CODES[key]
    return plain == 1 or _OPC_DA_GOOD <= plain <= 255


def _is_good_word(word: str, name: str, *, may_be_other: bool) -> bool:
    if word.startswith("good"):
        return True
    if _BAD_WORD.search(word):
        return False
    if may_be_other or _GOOD_WORD.match(word):
        return True
    raise Unreadable(
        f'"{word[:40]}" under "{name[:40]}" is not known as a good or a bad quality. '
        "List those that are good in good_quality.",
        "good_quality",
    )


def _plain(quality: Any) -> float | str | None:
    """A code as a number, and a word or a truth value in lower case."""
    if type(quality) is dict:
        members = {str(key).lower(): value for key, value in quality.items()}
        quality = next((members[key] for key in _CODE_KEYS if key in members), None)
    if type(quality) in (int, float):
        return float(max(min(quality, 2**63), -1))
    if type(quality) not in (str, bool):
        return None
    word = str(quality).strip().casefold()
    if named := _STATUS_NAME.search(word):
        return named[1]
    if code := _CODE.fullmatch(word):
        return _plain(int(code[1]) if code[1] else int(code[2], 16))
    return word
