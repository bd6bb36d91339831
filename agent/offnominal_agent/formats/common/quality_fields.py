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

Certainty = Literal["sure", "likely", "possible", "status", "state"]
"""Until it is settled, a 0 is bad under a likely flag, and a reading under a possible one.
A "status" may be the machine's, and then an error does not spoil the readings. Among several readings
it is a "state": a channel like any other, unless it is plainly bad."""

_OF_A_RECORD = re.compile(r"(opc|data|tag)?(quality|qualität)(code|flag)?|q|qc|qual|(is)?valid|validity")
_OWN: dict[str, Certainty] = {"quality": "possible", "q": "possible", "status": "state"}
_OWN_ENDING = re.compile(f"({'|'.join(quality.OWN_ENDINGS)})$")
_MAY_BE_A_COUNT = ("valid", "validity", "good", "success")
_PLAINLY_BAD = ("bad", "uncertain")
FIRST_BAD_STATUS = 2**30
_USUAL_CODES = {1, 64, *range(0, 36, 4), *range(192, 196), 216}
"""OPC DA's commonest codes, and 1 for true. A measured quality may hit them too."""
_RARER_CODES = {*range(36), *range(64, 92), *range(216, 220)}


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
        self._has_been_good: dict[str, bool] = {}

    def among(
        self, keys: Sequence[str], value: str | None = None, *, is_alone: bool = False
    ) -> tuple[QualityField, ...]:
        """`value` is the key of an object's one value. With `is_alone`, the object is all about that."""
        free = [key for key in keys if key != value and not self._expected.is_spoken_for(key)]
        flags = {key: flag for key in free if (flag := self._flag(key, value, is_alone))}
        if paired := [key for key in free if key not in flags and _OWN_ENDING.search(key_of(key))]:
            stems = {_OWN_ENDING.sub("", key_of(key)) for key in paired}
            for target in keys:
                has_one = not stems.isdisjoint((key_of(target), key_of(target).removesuffix("value")))
                if has_one and (key := quality.flag_for(target, paired)):
                    ending = next(each for each in quality.OWN_ENDINGS if key_of(key).endswith(each))
                    flags[key] = QualityField(key, target, _OWN.get(ending, "sure"))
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
        if _OF_A_RECORD.fullmatch(word):
            return QualityField(key, None, "likely" if value else "possible")
        if not value:
            return QualityField(key, None, "state") if quality.is_status(key) else None
        if word.endswith(_MAY_BE_A_COUNT):
            return QualityField(key, value, "likely")
        return QualityField(key, value, "status" if word == "status" else "sure")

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
        if flag.certainty == "state":
            return False if is_plainly_bad(value) else None
        if flag.certainty == "status":
            return not is_plainly_bad(value) if is_word else self.is_good(flag.key, value)
        if flag.key not in self.settled and len(self.settled) < MAX_CHANNELS:
            self._settle(flag, value, word if is_word else None)
        if self.holds_readings(flag):
            return not is_plainly_bad(value) if is_word else None
        is_no_code = type(value) in (int, float) and value not in _USUAL_CODES and value not in _RARER_CODES
        return None if flag.certainty == "possible" and is_no_code else self.is_good(flag.key, value)

    def is_good(self, key: str, value: Any) -> bool:
        try:
            is_good = quality.is_good(key, value, self._monitor)
        except Unreadable as doubt:
            self._doubts.unread.setdefault(key, (str(value), doubt))
            return False
        if not self._has_been_good.get(key) and len(self._has_been_good) < MAX_CHANNELS:
            if is_good and key in self._has_been_good:
                self._doubts.withdraw(key)
            elif not is_good and type(value) in (int, float) and not self._monitor.good_quality:
                self._doubts.ask(
                    key,
                    f'"{key}" has marked every reading as bad so far, with {value!s:.20}. '
                    f"If that means good, set good_quality = [{value!s:.20}].",
                )
            self._has_been_good[key] = is_good
        return is_good

    def _settle(self, flag: QualityField, value: Any, word: str | None) -> None:
        may_be_a_count = key_of(flag.key).endswith(_MAY_BE_A_COUNT)
        # A part that has failed its test was measured well enough.
        if quality.reads_as_quality(value) and word != "fail" and (word or not may_be_a_count):
            self.settled[flag.key] = True
        elif word is not None:
            if word and not word.startswith("ok") and flag.certainty == "possible":
                self.settled[flag.key] = False
        elif type(value) in (int, float, str):
            number = reading(value) if type(value) is str else value
            codes = () if may_be_a_count else (2, 3) if key_of(flag.key) == "qc" else _USUAL_CODES
            if not (0 <= number <= 1 or number in codes):
                self.settled[flag.key] = False
            elif flag.certainty == "possible" and not flag.key.endswith("q"):
                self._doubts.ask(
                    flag.key,
                    f'"{flag.key}" is read as a channel. If it says whether the readings are good, '
                    f'set quality_field = "{flag.key}". If it is measured, name it in channels.',
                )
        if flag.key in self.settled:
            self._doubts.withdraw(flag.key)


def is_plainly_bad(status: Any) -> bool:
    if type(status) is dict:
        return len(status) < 4 and is_plainly_bad(quality.code_in(status))
    if type(status) is int:
        return FIRST_BAD_STATUS <= status < 4 * FIRST_BAD_STATUS
    return type(status) is str and status.strip().casefold().startswith(_PLAINLY_BAD)
