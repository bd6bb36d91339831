"""Whether a source vouches for a reading. Payloads and files share these rules."""

import re
from collections.abc import Collection
from typing import Any

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.field_names import is_named, key_of
from offnominal_agent.core.readings import Unreadable

_FLAG = re.compile(
    r"(opc|data|tag)?(quality|qualität|qualité|qualità|calidad)(code|flag)?|q|qc|qual|(.*q)?status(code)?"
    r"|(is)?(valid|good)|validity|success|questionable|dataintegrity"
)
OWN_ENDINGS = ("quality", "qc", "valid", "q", "status")
"""After a channel's name, these make the name of its own flag."""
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
    stems = {key for spelled in _keys(name) for key in (spelled, spelled.removesuffix("value")) if key}
    wanted = {stem + ending for stem in stems for ending in OWN_ENDINGS}
    return next((other for other in others if other != name and wanted & _keys(other)), None)


def may_be_own_flag(name: str) -> bool:
    return any(key.endswith(OWN_ENDINGS) for key in _keys(name))


def _keys(name: str) -> set[str]:
    """What is in brackets may be a unit, or the very word "quality"."""
    return {key_of(name), key_of(re.sub(r"[\[\]()]", "", name))}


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
    if key == "questionable":
        return plain in (0, "false", "no")
    if isinstance(plain, str):
        return _is_good_word(plain, name, may_be_other=is_status(name))
    if key.startswith("status"):
        # Either of the two top bits makes it uncertain or bad.
        return 0 <= plain < 0x4000_0000
    if key in _GOOD_CODES and plain < _OPC_DA_GOOD:
        return plain in _GOOD_CODES[key]
    return plain == 1 or _OPC_DA_GOOD <= plain <= 255


def is_status(name: str) -> bool:
    """It may be the machine's, and so may hold any word."""
    return key_of(name).removesuffix("code").endswith("status")


def is_known(quality: Any) -> bool:
    plain = _plain(quality)
    return type(plain) is not str or bool(_GOOD_WORD.match(plain) or _BAD_WORD.search(plain))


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


def code_in(status: dict[str, Any]) -> Any:
    members = {str(key).lower(): value for key, value in status.items()}
    return next((members[key] for key in _CODE_KEYS if key in members), None)


def _plain(quality: Any) -> float | str | None:
    """A code as a number, and a word or a truth value in lower case."""
    if type(quality) is dict:
        quality = code_in(quality)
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
