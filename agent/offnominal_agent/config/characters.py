"""Characters that come with text pasted from a web page or a word processor, and look like others."""

import re
import unicodedata

_CURLY_QUOTES = "“”„"
_TYPOGRAPHIC = ("Pi", "Pf", "Ps", "Pe", "Pd", "Po", "Sm", "Sk")
"""Unicode's categories of quotes, brackets, dashes, other punctuation, signs and accents."""


def at_fault(text: str, message: str) -> str:
    """Names the odd character that a message about this text points at or quotes, if there is one."""
    lines = list(enumerate(text.replace("\r\n", "\n").split("\n"), 1))
    if place := re.search(r"\(at line (\d+), column (\d+)\)$", message):
        number, line = lines[int(place[1]) - 1]
        at = int(place[2]) - 1
        found = [(number, letter) for letter in line[at : at + 1] + line if _is_odd(letter)]
    else:
        lines = [each for each in lines if not _is_comment(each[1])]
        quoted = {letter for letter in message if _is_odd(letter)}
        found = [(number, letter) for number, line in lines for letter in line if letter in quoted]
    return f" Line {found[0][0]} has {_named(found[0][1])}. {_mend(found[0][1])}" if found else ""


def unseen(text: str) -> list[str]:
    """A note for each line of a valid config on which a name or a topic may not be what it looks like."""
    notes = []
    for number, line in enumerate(text.split("\n"), 1):
        odd = [letter for letter in line if _is_invisible(letter) or letter in _CURLY_QUOTES]
        if odd and not _is_comment(line):
            notes.append(f"Line {number} has {_named(odd[0])}. If it is not meant to, type the line again.")
    return notes


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _is_invisible(letter: str) -> bool:
    return not letter.isprintable() and letter not in "\t\r\n"


def _is_odd(letter: str) -> bool:
    return _is_invisible(letter) or (not letter.isascii() and unicodedata.category(letter) in _TYPOGRAPHIC)


def _named(letter: str) -> str:
    shown = "an invisible character" if _is_invisible(letter) else letter
    return f"{shown} (U+{ord(letter):04X}, {unicodedata.name(letter, 'a control code').lower()})"


def _mend(letter: str) -> str:
    if "QUOTATION" in unicodedata.name(letter, ""):
        return 'Use straight quotes (").'
    return "Type the line again in a plain text editor."
