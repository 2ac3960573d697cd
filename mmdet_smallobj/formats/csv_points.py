"""Points in pixels, as the columns x and y: in one table, or in one file an image."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.headers import IMAGE_SUFFIXES
from ..core.records import Record
from ..errors import UserError
from .areas import Areas, layers_beside
from .blocks import centred_inside, is_large
from .coverage import check_coverage
from .csv_table import BOX_HEADER, CENTRE, POINT_HEADER, Row, read_table
from .format import Format, LabelFiles
from .ground import place_of
from .layer_roles import Roles
from .layout import NAMELESS, POINTS, Findings, Layout, classes_of
from .listing import listed_layout, split_of_file
from .pairing import place, read_pairs
from .reading import Tree, composed, opening, until_edited
from .scored import single_file
from .shapes import Drawing
from .split_lists import image_splits

_NAMES_IMAGES = re.compile(r"(?i)image|file|path")


def _tables(root: Path, tree: Tree, each: int | None = None) -> list[Path]:
    """Those with an x column that name their images, or have an image's name."""
    files = tree.files({".csv"}, each) if root.is_dir() else single_file(root, "points.csv")
    stems = {composed(image.stem) for image in tree.files(IMAGE_SUFFIXES)} if files else ()

    def has_points(path: Path) -> bool:
        start = opening(path, 2**12).decode("latin-1")
        if re.search(BOX_HEADER, start) or not re.search(POINT_HEADER, start):
            return False
        return composed(path.stem) in stems or bool(_NAMES_IMAGES.search(start))

    return list(filter(has_points, files))


def open_layout(
    root: Path,
    tree: Tree,
    findings: Findings,
    class_column: str | None = None,
    aoi: str | None = None,
) -> Layout:
    drawings = {}
    for path in _tables(root, tree):
        with findings.guard():
            drawings[path] = _parse(path, class_column)
    used = Counter(name for each in drawings.values() for image in each for name in image.names)
    if any(image.name for each in drawings.values() for image in each):
        splits: dict[str, dict[Path, list[Drawing]]] = defaultdict(dict)
        for path, images in drawings.items():
            splits[split_of_file(path, tree.root) or "default"][path] = images
        layout = listed_layout(splits, (), tree, findings)
    else:
        layout = _paired_layout(drawings, classes_of(used) or (NAMELESS,), tree, findings)
    area_layers = [*layers_beside([], tree, aoi)]
    roles = Roles(area_layers, {"default": tree.files(IMAGE_SUFFIXES)}, tree.root)
    areas = Areas(area_layers, roles, aoi)
    return Layout(
        layout.classes,
        {name: partial(_in_blocks, read, areas, findings) for name, read in layout.splits.items()},
        POINTS,
        nameless=layout.classes == (NAMELESS,),
        on_ground=True,
    )


def _in_blocks(read: Callable[[], list[Record]], areas: Areas, findings: Findings) -> list[Record]:
    """Photos stay whole, however large, so that they are held out by their flights."""
    records = []
    for whole in read():
        if whole.size_wh and len(whole.labels) > 1 and centred_inside(whole).mean() < 0.5:
            raise UserError(
                f"Most points of {whole.image} lie outside its {whole.size_wh[0]}×"
                f"{whole.size_wh[1]} pixels. Give x and y in pixels from its top left corner, or "
                "save map coordinates as a GeoPackage or GeoJSON instead."
            )
        may_be_cut = whole.labelled and (is_large(whole) or areas.speak_of(whole))
        if not (may_be_cut and whole.image and place_of(whole.image)):
            records.append(whole)
        elif areas.speak_of(whole):
            records += areas.blocks_of(whole, findings)
        elif len(whole.labels):
            check_coverage([whole])
            records += areas.blocks_of(whole, findings)
        else:
            findings.note("rasters with no label on them, left out", whole.image)
    return records


def _paired_layout(
    tables: dict[Path, list[Drawing]], classes: tuple[str, ...], tree: Tree, findings: Findings
) -> Layout:
    def read(path: Path, image: Path) -> Record:
        [drawing] = (tables[path] if path in tables else _parse(path, None)) or [Drawing("")]
        record = replace(drawing.as_record(classes, path, findings), name=composed(path.stem))
        return place(record, image, path, findings)

    splits, listed = image_splits(tree, findings)
    among = {path.parent for path in tables}
    read_split = partial(read_pairs, suffix=".csv", read=read, findings=findings, among=among)
    return Layout(classes, {n: partial(read_split, s, listed=listed) for n, s in splits.items()})


@until_edited
def _parse(path: Path, class_column: str | None) -> list[Drawing]:
    images: dict[str, Drawing] = {}

    def add(row: Row) -> None:
        name = row.get("image", "")
        drawing = images.setdefault(name, Drawing(name))
        if row["x"] or row["y"]:  # blanks stand for an image with no objects
            drawing.add_point(row.get("label", NAMELESS), row["x"], row["y"])

    if opening(path, 99).strip():
        read_table(path, CENTRE, add, class_column)
    values = np.array([box for drawing in images.values() for box in drawing.boxes])
    if not (values % 1).any():  # whole numbers count pixels, and a click is in its pixel's middle
        for drawing in images.values():
            drawing.boxes = [np.add(box, 0.5).tolist() for box in drawing.boxes]
    elif values.max() <= 1:
        raise UserError(f"{path} has no coordinate above 1. Give pixels, not shares of the image.")
    return list(images.values())


FORMAT = Format(
    "points",
    LabelFiles(
        "CSV files with x and y",
        partial(_tables, each=20),
        open_layout,
        rank=2,
        options=("class_column", "aoi"),
    ),
)
