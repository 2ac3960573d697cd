"""Reads any tool's detections, in COCO's, VisDrone's or the VOC devkit's form."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isfinite
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..core.detections import Detections
from ..core.records import Record
from ..errors import UserError
from . import coco, visdrone, voc
from .layout import Layout, class_name
from .reading import composed


def read_results(path: Path, records: Sequence[Record], layout: Layout) -> list[Detections]:
    """One `Detections` for each record, with labels that count through the layout's classes."""
    names, classes = [record.name for record in records], layout.classes
    if not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    if path.is_file() or (path / coco.RESULTS_NAME).exists():
        return _read_coco(path if path.is_file() else path / coco.RESULTS_NAME, records, layout)
    if layout.protocol == "voc" or any(path.glob("comp[34]_*.txt")):
        return voc.read_results(path, names, classes)
    found = visdrone.read_results(path, names, max(len(classes), len(visdrone.CLASSES)))
    if set(classes) == set(visdrone.CLASSES):
        table = np.array([*map(classes.index, visdrone.CLASSES), -1, -1])  # its order is fixed
        return [replace(rows, labels=table[rows.labels]) for rows in found]
    return found


def _read_coco(path: Path, records: Sequence[Record], layout: Layout) -> list[Detections]:
    """A list of detections, or a whole COCO file whose `annotations` have scores."""
    content = coco.load_json(path)
    content = content if isinstance(content, dict) else {"annotations": content}
    image_of, label_of = _image_finder(path, content, records), _labeller(path, content, layout)
    rows: list[list[list[float]]] = [[] for _ in records]
    with coco.entries(path, content.get("annotations"), "detections") as items:
        for item in items:
            if not isfinite(score := float(item["score"])):
                raise ValueError("its score is not a finite number")
            if (index := image_of(item)) is not None:
                rows[index].append([*coco.parse_box(item), score, label_of(item)])
    tables = (np.array(image, float).reshape(-1, 6) for image in rows)
    return [Detections(t[:, :4], t[:, 4], t[:, 5].astype(int)).best_first() for t in tables]


def _image_finder(
    path: Path, content: dict[str, Any], records: Sequence[Record]
) -> Callable[[dict[str, Any]], int | None]:
    """Images go by file name where the results have one, or else by the dataset's id or stem."""
    by_name = {record.name: index for index, record in enumerate(records)}

    def named(file_name: str) -> int | None:
        file = PurePosixPath(composed(file_name).replace("\\", "/"))
        tails = ("/".join(file.parts[start:]) for start in range(len(file.parts)))
        return next((by_name[name] for name in (*tails, file.stem) if name in by_name), None)

    by_id: dict[str, int | None] = {}
    if "images" in content:
        with coco.entries(path, content["images"], "images") as items:
            by_id.update((coco.key(item["id"]), named(item["file_name"])) for item in items)
        counts = Counter(by_id.values())
        if wrong := [record.name for index, record in enumerate(records) if counts[index] != 1]:
            raise UserError(
                f"{path} lacks or repeats {len(wrong)} of the split's {len(records)} images, such "
                f"as {wrong[0]}. If it is for another split, name that with --split."
            )
    elif records[0].id is not None:
        by_id = {coco.key(record.id): index for index, record in enumerate(records)}
    else:
        by_id = {**{str(int(n)): i for n, i in by_name.items() if n.isdecimal()}, **by_name}

    def find(item: dict[str, Any]) -> int | None:
        if "file_name" in item and (index := named(item["file_name"])) is not None:
            return index
        if coco.key(item["image_id"]) not in by_id:
            raise ValueError("its image_id is not an id or a file's stem in this split")
        return by_id[coco.key(item["image_id"])]

    return find


def _labeller(path: Path, content: dict[str, Any], layout: Layout) -> Callable[[Any], int]:
    """Classes go by name where the results have one, or else by the dataset's id or number.

    A named class that the dataset lacks has nothing to find, and gets -1.
    """
    by_name = {name: label for label, name in enumerate(layout.classes)}
    if "categories" in content:
        with coco.entries(path, content["categories"], "categories") as items:
            by_id = {coco.key(c["id"]): by_name.get(class_name(c["name"]), -1) for c in items}
        if set(by_id.values()) <= {-1}:
            raise UserError(f"{path} has none of the dataset's classes: {', '.join(by_name)}.")
    elif layout.category_ids:
        by_id = {coco.key(number): label for label, number in enumerate(layout.category_ids)}
    else:
        with coco.entries(path, content.get("annotations"), "detections") as items:
            first = 0 if any(coco.key(item["category_id"]) == "0" for item in items) else 1
        by_id = {str(first + label): label for label in by_name.values()}

    def label(item: dict[str, Any]) -> int:
        if item.get("category_name") in by_name:
            return by_name[item["category_name"]]
        if coco.key(item["category_id"]) not in by_id:
            raise ValueError(f"its category_id is not one of {', '.join(by_id):.80}")
        return by_id[coco.key(item["category_id"])]

    return label
