"""Keeps a user's text as text in the files that we write."""

import re

_FORMULA = re.compile(r"\s*[-=+@]")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """As one line of valid Unicode. A file's name may hold line breaks, or bytes of any value."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def inert(cell: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_inert(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
