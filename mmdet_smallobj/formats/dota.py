"""DOTA's text labels, with one file an image.

A row is `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`: the corners of a turned box, in pixels.
"""

import re
from dataclasses import replace
from pathlib import Path

from .format import Format, LabelFiles
from .layout import Findings, Layout
from .pairing import paired_layout
from .reading import Tree, composed, opening, read_rows, until_edited
from .shapes import Drawing

_ROW = re.compile(rb"(?:^|[\r\n])\W*?(?:[-+\d.e]+[ \t]+){8}[^-+\d.\s]")
_HEADER = re.compile(r"[\w ]+:")  # such as imagesource: and gsd:


def evidence(root: Path, tree: Tree) -> list[Path]:
    files = tree.files({".txt"}, each=20) if root.is_dir() else []
    return [path for path in files if _ROW.search(opening(path, 400))]


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    folders = {path.parent for path in evidence(root, tree)}
    files = [path for path in tree.files({".txt"}) if path.parent in folders]
    return replace(paired_layout(files, _parse, tree, findings), trains_on_ignored=True)


@until_edited
def _parse(path: Path) -> Drawing:
    drawing = Drawing(composed(path.stem))

    def add(fields: list[str]) -> None:
        if _HEADER.match(fields[0]):
            return
        name, difficult = fields[8:], "0"
        if len(name) > 1 and name[-1].isdecimal():
            *name, difficult = name
        try:
            corners = list(map(float, fields[:8]))
        except ValueError:
            name = []
        if not name:
            raise ValueError("expected `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`")
        drawing.add_outline(" ".join(name), corners, ignored=int(difficult) != 0)

    read_rows(path, add)
    return drawing


FORMAT = Format("dota", LabelFiles("DOTA's labelTxt/", evidence, open_layout, rank=1))
