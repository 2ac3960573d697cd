"""A table in each format that we write. In all of them, a user's text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tabulate import tabulate

from ..core.text import inert

Cell = str | int | float | None
_LATEX = {"±": r"$\pm$", "−": "$-$", "×": r"$\times$", "²": "$^2$", "α": r"$\alpha$", "|": "$|$"}


def _shown(cell: Cell) -> str:
    if isinstance(cell, str) or cell is None:
        return re.sub(r"[\x00-\x1f\x7f]", " ", cell or "")
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:,.2f}"


def _inert(cell: Cell) -> Cell:
    return inert(cell) if isinstance(cell, str) else cell


@dataclass(frozen=True)
class Table:
    """The first column names the row."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    @property
    def cells(self) -> list[list[str]]:
        """The header and the rows, as text."""
        return [list(map(_shown, row)) for row in (self.header, *self.rows)]

    def _laid_out(self, cells: list[list[str]], style: str) -> str:
        sides = ["left"] + ["right"] * (len(self.header) - 1) if self.rows else None
        return tabulate(cells[1:], cells[0], style, disable_numparse=True, colalign=sides)

    def as_text(self) -> str:
        return "\n".join(
            filter(None, [self.title, self._laid_out(self.cells, "simple"), self.note])
        )

    def as_markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\`*_<>|&$~]|\](?=[(\[])", r"\\\g<0>", text)

        table = self._laid_out([list(map(escaped, row)) for row in self.cells], "pipe")
        return f"{table}\n\n{escaped(self.note)}\n"

    def as_latex(self) -> str:
        """A `tabular` that needs the booktabs package."""
        table = self._laid_out(self.cells, "latex_booktabs").translate(str.maketrans(_LATEX))
        # After a line break or a rule, a row's opening [ or * would be read as an argument.
        table = re.sub(r"(?m)^ *(?=[\[*])", "{}", table)
        return f"% {_shown(self.note)}\n{table}\n"

    def as_csv(self) -> str:
        """With a byte-order mark, by which Excel knows UTF-8."""
        file = io.StringIO()
        csv.writer(file).writerows(map(_inert, row) for row in (self.header, *self.rows))
        return "\ufeff" + file.getvalue()
