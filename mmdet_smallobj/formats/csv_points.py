"""Points in pixels, as the columns x and y: in one table, or in one file an image."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.headers import IMAGE_SUFFIXES
from ..core.records import Record
from ..errors import UserError
from .csv_table import BOX_HEADER, CENTRE, POINT_HEADER, Row, read_table
from .format import Format, LabelFiles
from .layout import NAMELESS, POINTS, Findings, Layout, classes_of
from .listing import listed_layout, split_of_file
from .pairing import place, read_pairs
from .reading import Tree, composed, opening, until_edited
from .shapes import Drawing
from .split_lists import image_splits

_NAMES_IMAGES = re.compile(r"(?i)image|file|path")


def _tables(root: Path, tree: Tree, each: int | None = None) -> list[Path]:
    """Those with an x column that name their images, or have an image's name."""
    stems = {composed(image.stem) for image in tree.files(IMAGE_SUFFIXES)}

    def has_points(path: Path) -> bool:
        start = opening(path, 2**12).decode("latin-1")
        if re.search(BOX_HEADER, start) or not re.search(POINT_HEADER, start):
            return False
        return composed(path.stem) in stems or bool(_NAMES_IMAGES.search(start))

    files = tree.files({".csv"}, each) if root.is_dir() else [root] * (root.suffix == ".csv")
    return list(filter(has_points, files))


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    drawings = {}
    for path in _tables(root, tree):
        with findings.guard():
            drawings[path] = _parse(path)
    used = Counter(name for each in drawings.values() for image in each for name in image.names)
    if any(image.name for each in drawings.values() for image in each):
        splits: dict[str, dict[Path, list[Drawing]]] = defaultdict(dict)
        for path, images in drawings.items():
            splits[split_of_file(path, tree.root) or "default"][path] = images
        layout = listed_layout(splits, (), tree, findings)
    else:
        layout = _paired_layout(list(drawings), classes_of(used) or (NAMELESS,), tree, findings)
    return replace(layout, protocol=POINTS, nameless=layout.classes == (NAMELESS,))


def _paired_layout(
    tables: list[Path], classes: tuple[str, ...], tree: Tree, findings: Findings
) -> Layout:
    def read(path: Path, image: Path) -> Record:
        [drawing] = _parse(path) or [Drawing("")]
        record = replace(drawing.as_record(classes, path, findings), name=composed(path.stem))
        return place(record, image, path, findings)

    splits, listed = image_splits(tree, findings)
    among = {path.parent for path in tables}
    read_split = partial(read_pairs, suffix=".csv", read=read, findings=findings, among=among)
    return Layout(classes, {n: partial(read_split, s, listed=listed) for n, s in splits.items()})


@until_edited
def _parse(path: Path) -> list[Drawing]:
    images: dict[str, Drawing] = {}

    def add(row: Row) -> None:
        name = row.get("image", "")
        drawing = images.setdefault(name, Drawing(name))
        if row["x"] or row["y"]:  # blanks stand for an image with no objects
            drawing.add_point(row.get("label", NAMELESS), row["x"], row["y"])

    read_table(path, CENTRE, add)
    values = np.array([box for drawing in images.values() for box in drawing.boxes])
    if not (values % 1).any():  # whole numbers count pixels, and a click is in its pixel's middle
        for drawing in images.values():
            drawing.boxes = [np.add(box, 0.5).tolist() for box in drawing.boxes]
    elif values.max() <= 1:
        raise UserError(f"{path} has no coordinate above 1. Give pixels, not shares of the image.")
    return list(images.values())


FORMAT = Format(
    "points", LabelFiles("CSV files with x and y", partial(_tables, each=20), open_layout, rank=2)
)
