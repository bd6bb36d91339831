"""The agent's sentences as a page shows them. Logs, commands and the API keep UTC and their own advice."""

import re

from offnominal_agent.core.timestamps import UTC_TIME, local

_EXPONENT = re.compile(r"(?<![\w.])\d(?:\.\d+)?e\+0\d\b")
_LISTING_COMMAND = re.compile(r" See(?: them with)?: offnominal(?:-train)?(?: [a-z-]+)+")
_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a set of fields",
    "null": "nothing",
}
_MISMATCH = re.compile(r"Expected `([\w |]+)`(?:, got `(\w+)`)?")
_PHRASES = (
    (r"(Expected `\w+`) of length <= (\d+)", r"\1 with a length of at most \2"),
    (r"(Expected `\w+`) of length >= (\d+)", r"\1 with a length of at least \2"),
    (r"(Expected `\w+`) matching regex '.*'", r"\1 with no control characters"),
    (r"(Expected `\w+`) <= ", r"\1 of at most "),
    (r"(Expected `\w+`) >= ", r"\1 of at least "),
    (r"(Expected `\w+`) > ", r"\1 above "),
    (r"(Expected `\w+`) < ", r"\1 below "),
    (r"Invalid enum value ('.*?'|\S+)", r"\1 is not one of the choices"),
    (r"Object missing required field `(.*?)`", r'"\1" is missing'),
    (r"Object contains unknown field `(.*?)`", r'there is no field "\1"'),
    (r" - at `(?:\$\.?)?(.*?)`", r', for "\1"'),
)


def readable(text: object) -> str:
    """With local times, numbers written out, and no command that lists what the page lists.

    It is for what the agent wrote, and never for a person's note.
    """
    written = _LISTING_COMMAND.sub("", in_plain_words(text))
    written = _EXPONENT.sub(lambda found: f"{float(found[0]):,.0f}", written)
    return UTC_TIME.sub(lambda found: local(found[0]), written)


def in_plain_words(error: object) -> str:
    """msgspec says what is wrong with a value in Python's terms."""
    text = str(error)
    for phrase, plain in _PHRASES:
        text = re.sub(phrase, plain, text)
    return _MISMATCH.sub(_needed, text)


def _needed(mismatch: re.Match[str]) -> str:
    wanted = " or ".join(_TYPES.get(name, name) for name in mismatch[1].split(" | ") if name != "null")
    given = f", not {_TYPES.get(mismatch[2], mismatch[2])}" if mismatch[2] else ""
    return f"it needs {wanted}{given}"
