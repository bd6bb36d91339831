"""Users' text in a CSV file."""


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
