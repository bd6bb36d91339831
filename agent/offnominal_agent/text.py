"""Users' text in messages and in spreadsheets."""

from collections.abc import Sequence


def printable(text: object) -> str:
    """A topic, a channel or a file may have a name with codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else "?" for letter in str(text))


def listed(items: Sequence[object], most: int = 10) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
