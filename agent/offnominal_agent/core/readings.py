"""What a piece of text means as a reading. Payloads, history files and conditions share this rule."""

import math
import operator

import numpy as np

from offnominal_agent.config import Condition
from offnominal_agent.core.samples import MISSING, word_code
from offnominal_agent.errors import UserError
from offnominal_detectors.contract import Array, Floats

SWITCH_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
NO_VALUE_WORDS = frozenset(
    {"", "null", "none", "nan", "n/a", "#n/a", "na", "bad", "-"}
    | {"bad input", "no data", "i/o timeout", "comm fail", "scan off", "unavailable"}
)
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Unreadable(UserError):
    """A value that says something, but not for certain. It stops a command, and live it is missing."""


def reading(text: str, *, words: bool = False) -> float:
    """A number, 1 or 0 for a switch, else MISSING. With `words`, other text becomes its `word_code`."""
    try:
        number = float(text)
    except ValueError:
        word = text.strip().casefold()
        if word in SWITCH_WORDS:
            return SWITCH_WORDS[word]
        return word_code(word) if words and word not in NO_VALUE_WORDS else MISSING
    return number if math.isfinite(number) else MISSING


def holds(condition: Condition, values: Floats) -> Array:
    """It holds for no value that is missing."""
    bound = reading(condition.value)
    compared = _OPERATORS[condition.operator](
        values, word_code(condition.value) if math.isnan(bound) else bound
    )
    return np.asarray(compared & np.isfinite(values))
