"""Which of a message's fields say whether its readings are good, and what they say.

Beside a single value, `quality` is a flag. Among several readings it may as well be one of them, such as a
weld's quality of 80. There the first value that can only be the one or the other settles it.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core import quality
from offnominal_agent.core.field_names import is_named, key_of
from offnominal_agent.core.readings import SWITCH_WORDS, Unreadable, reading
from offnominal_agent.core.samples import MAX_CHANNELS
from offnominal_agent.formats.common.doubts import Doubts
from offnominal_agent.formats.common.expected import Expected

Certainty = Literal["sure", "likely", "possible", "status"]
"""Until it is settled, a 0 is bad under a likely flag, and a reading under a possible one.
A "status" may be the machine's, and then an error does not spoil the readings."""

_OF_A_RECORD = re.compile(r"(opc|data|tag)?(quality|qualität)(code|flag)?|q|qual|(is)?valid|validity")
_OF_A_CHANNEL = ("quality", "qc", "valid")
_ALWAYS_A_FLAG = ("valid", "validity")
_PLAINLY_BAD = ("bad", "uncertain")
_USUAL_CODES = {1, 64, *range(0, 36, 4)}
"""OPC DA's codes for a bad or uncertain value, and 1 for true. A measured quality may hit them too."""


class QualityField(NamedTuple):
    key: str
    target: str | None
    """The key that it speaks of, or None for all beside it."""
    certainty: Certainty


class QualityFields:
    def __init__(self, monitor: Monitor, expected: Expected, doubts: Doubts) -> None:
        self._monitor, self._expected, self._doubts = monitor, expected, doubts
        self.settled: dict[str, bool] = {}
        """By key, whether it has turned out to be a flag."""

    def among(
        self, keys: Sequence[str], value: str | None = None, *, is_alone: bool = False
    ) -> tuple[QualityField, ...]:
        """`value` is the key of an object's one value. With `is_alone`, the object is all about that."""
        free = [key for key in keys if key != value and not self._expected.is_spoken_for(key)]
        flags = {key: flag for key in free if (flag := self._flag(key, value, is_alone))}
        if paired := [key for key in free if key not in flags and key_of(key).endswith(_OF_A_CHANNEL)]:
            stems = {re.sub(f"({'|'.join(_OF_A_CHANNEL)})$", "", key_of(key)) for key in paired}
            for target in keys:
                has_one = not stems.isdisjoint((key_of(target), key_of(target).removesuffix("value")))
                if has_one and (key := quality.flag_for(target, paired)):
                    flags[key] = QualityField(
                        key, target, "possible" if key_of(key).endswith("quality") else "sure"
                    )
        return tuple(flags.values())

    def _flag(self, key: str, value: str | None, is_alone: bool) -> QualityField | None:
        word = key_of(key)
        if is_named(key, self._monitor.quality_field):
            return QualityField(key, value if is_alone else None, "sure")
        if not quality.is_flag(key, self._monitor):
            return None
        if is_alone:
            return QualityField(key, value, "sure")
        # A capital Q is a flow, or reactive power.
        if key == "Q":
            return None
        if word.endswith(_ALWAYS_A_FLAG):
            return QualityField(key, None, "sure")
        if _OF_A_RECORD.fullmatch(word):
            return QualityField(key, None, "likely" if value else "possible")
        return QualityField(key, value, "status" if word == "status" else "sure") if value else None

    def holds_readings(self, flag: QualityField) -> bool:
        """Whether a number under it is a reading, as far as is known yet."""
        if flag.certainty in ("sure", "status"):
            return False
        return not self.settled.get(flag.key, flag.certainty == "likely")

    def verdict(self, flag: QualityField, value: Any) -> bool | None:
        """Whether the readings are good. None where the field is a reading itself."""
        if flag.certainty == "sure":
            return self.is_good(flag.key, value)
        word = str(value).strip().casefold() if type(value) in (str, bool) else None
        is_word = word is not None and (word in SWITCH_WORDS or math.isnan(reading(word)))
        if flag.certainty == "status":
            return not str(word).startswith(_PLAINLY_BAD) if is_word else self.is_good(flag.key, value)
        if flag.key not in self.settled and len(self.settled) < MAX_CHANNELS:
            self._settle(flag, value, word if is_word else None)
        if not self.holds_readings(flag):
            return self.is_good(flag.key, value)
        return not str(word).startswith(_PLAINLY_BAD) if is_word else None

    def is_good(self, key: str, value: Any) -> bool:
        try:
            return quality.is_good(key, value, self._monitor)
        except Unreadable as doubt:
            self._doubts.unread.setdefault(key, (str(value), doubt))
            return False

    def _settle(self, flag: QualityField, value: Any, word: str | None) -> None:
        # A part that has failed its test was measured well enough.
        if quality.reads_as_quality(value) and word != "fail":
            self.settled[flag.key] = True
        elif word is not None:
            if word and not word.startswith("ok") and flag.certainty == "possible":
                self.settled[flag.key] = False
        elif type(value) in (int, float, str):
            number = reading(value) if type(value) is str else value
            if not (0 <= number <= 1 or number in _USUAL_CODES or 192 <= number <= 219):
                self.settled[flag.key] = False
            elif flag.certainty == "possible" and flag.key != "q":
                self._doubts.ask(
                    flag.key,
                    f'"{flag.key}" is read as a channel. If it says whether the readings are good, '
                    f'set quality_field = "{flag.key}". If it is measured, name it in channels.',
                )
