"""labelme's JSON, with one file an image. AnyLabeling and its kin write the same."""

import re
from collections import defaultdict
from math import dist
from pathlib import Path
from typing import Any

import numpy as np

from .format import Format, LabelFiles
from .layout import Findings, Layout, class_name
from .pairing import paired_layout, stated_size
from .reading import Tree, composed, entries, load_json, opening, until_edited
from .shapes import NO_AREA, Drawing, polygon_box

_KEYS = re.compile(rb'"(shapes|imageData)"\s*:')
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_REGION = "__ignore__"


def _is_labelme(path: Path) -> bool:
    return bool(_KEYS.search(opening(path, 2**14)))


def evidence(root: Path, tree: Tree) -> list[Path]:
    return list(filter(_is_labelme, tree.files({".json"}, each=9))) if root.is_dir() else []


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    return paired_layout(list(filter(_is_labelme, tree.files({".json"}))), _parse, tree, findings)


@until_edited
def _parse(path: Path) -> Drawing:
    content = load_json(path)
    content = content if isinstance(content, dict) else {}
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    drawing = Drawing(composed(path.stem), size)
    # The polygons of one class and group are the parts of one object.
    objects: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    with entries(path, content.get("shapes"), "shapes") as shapes:
        for number, shape in enumerate(shapes):
            kind, group = shape.get("shape_type") or "polygon", shape.get("group_id")
            if kind in _WITHOUT_AREA:
                drawing.notes[NO_AREA] += 1
                continue
            part_of = f"group {group}" if kind == "polygon" and group is not None else str(number)
            objects[class_name(shape["label"]), part_of].append(_outline(kind, shape["points"]))
    for (name, _), parts in objects.items():
        if name == _REGION:
            drawing.regions += map(polygon_box, parts)
        else:
            drawing.add_outline(name, np.vstack(parts))
    return drawing


def _outline(kind: str, points: Any) -> np.ndarray:
    xy = np.array(points, float)
    if xy.shape[1:] != (2,) or len(xy) < 2 or not np.isfinite(xy).all():
        raise ValueError("its points are two or more pairs of numbers")
    if kind == "circle":  # its centre, and a point on its edge
        return xy[0] + dist(xy[0], xy[1]) * np.array([[-1, 0], [0, -1], [1, 0], [0, 1]])
    return xy


FORMAT = Format("labelme", LabelFiles("labelme's JSON files", evidence, open_layout, rank=1))
