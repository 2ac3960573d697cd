"""Reads a CSV file's rows by the meanings of its columns."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ..core.text import from_inert
from ..errors import UserError
from .reading import MOST_LISTING_MIB, read_text

CORNERS, CENTRE = ("xmin", "ymin", "xmax", "ymax"), ("x", "y")
CLASS_HEADINGS = ("label", "classname", "class", "category", "species")
SCORE_HEADINGS = ("score", "scores", "confidence")
# Each column's headings, as `plain_heading` gives them. The first that is there counts.
_HEADINGS = {
    "image": ("imagepath", "filename", "imagename", "image", "file", "path"),
    "label": CLASS_HEADINGS,
    "score": SCORE_HEADINGS,
    **{name: (name,) for name in (*CORNERS, *CENTRE, "width", "height")},
}
# What shows that a line is the header.
BOX_HEADER = r"(?i)x[_ -]?min"
POINT_HEADER = r"""(?im)(?:^|[,;\t|\r\xbf\xfe\xff])[ "]*x[ "]*(?:[,;\t|\r]|$)"""
Row = dict[str, str]


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def read_table(
    path: Path, needed: Sequence[str], take: Callable[[Row], None], class_column: str | None = None
) -> None:
    """Hand each row to `take`. The header may follow a title, and sets the separator."""
    lines = io.StringIO(read_text(path, MOST_LISTING_MIB).rstrip("\x1a"), newline="").readlines()
    sign = POINT_HEADER if "x" in needed else BOX_HEADER
    start = next((i for i, line in enumerate(lines) if re.search(sign, line)), None)
    if start is None:
        raise UserError(f"{path} has no header with the columns {', '.join(needed)}.")
    separator = max(",;\t|", key=lines[start].count)
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = next(rows)
        columns = _columns(header, needed, class_column)
        for cells in rows:
            if cells != header and any(map(str.strip, cells)):
                take(_row(cells, columns, len(header), separator))
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}, line {start + rows.line_num}: {error}.") from None


def _columns(header: list[str], needed: Sequence[str], class_column: str | None) -> dict[str, int]:
    plain, columns = list(map(plain_heading, header)), {}
    chosen = {"label": (plain_heading(class_column),)} if class_column else {}
    for column, headings in (_HEADINGS | chosen).items():
        if heading := next((each for each in headings if each in plain), None):
            if plain.count(heading) > 1:
                raise ValueError(f"the header has two columns called {heading}")
            columns[column] = plain.index(heading)
        elif column in needed or column in chosen:
            name = class_column if column in chosen else column
            raise ValueError(f"the header has no {name} column, only {', '.join(header):.200}")
    return columns


def _row(cells: list[str], columns: dict[str, int], width: int, separator: str) -> Row:
    if len(cells) <= max(columns.values()) or any(map(str.strip, cells[width:])):
        raise ValueError(f"the row has {len(cells)} cells, and the header {width}")
    row = {column: from_inert(cells[place].strip()) for column, place in columns.items()}
    if row.get("image") == "":
        raise ValueError("the row names no image")
    for column in row.keys() & {*CORNERS, *CENTRE, "score"} if separator == ";" else ():
        row[column] = row[column].replace(",", ".")  # where commas are decimal, semicolons separate
    return row
