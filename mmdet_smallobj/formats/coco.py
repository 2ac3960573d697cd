"""COCO JSON, with one file a split, and detections in COCO's form."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..core.images import IMAGE_SUFFIXES
from ..core.records import Record
from ..errors import UserError
from .layout import Findings, Layout, class_name
from .pairing import NO_IMAGE, place, polygon_box, stated_size
from .reading import Tree, composed, opening, read_bytes, until_edited
from .splits import role, split_of

RESULTS_NAME = "detections.json"
_MOST_MIB = 4096
_KEYS = re.compile(rb'\W*?\{.*"(images|annotations)"\s*:\s*\[', re.DOTALL)
_USUAL_NAME = re.compile(r"instances_[A-Za-z]+\d*|_annotations\.coco")  # even if it is broken


@dataclass(frozen=True)
class _File:
    """Each record's name is its `file_name`, and its labels count through `categories`."""

    categories: dict[int | str, str]
    records: list[Record]
    strays: int


def evidence(root: Path, tree: Tree) -> list[Path]:
    if root.is_file():
        return [root] if root.suffix.lower() == ".json" else []
    files = [p for p in tree.files({".json"}, each=50) if p.name != RESULTS_NAME]
    files = [p for p in files if not p.name.startswith(("captions_", "person_keypoints_"))]
    return [p for p in files if _USUAL_NAME.fullmatch(p.stem) or _KEYS.match(opening(p, 2**20))]


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    files: dict[Path, _File] = {}
    for path in evidence(root, tree):
        with findings.guard():
            files[path] = _load(path)
    names = {path: _split_name(path, tree.root) for path in files}
    if len(set(names.values())) < len(names):
        names = {path: path.relative_to(tree.root).with_suffix("").as_posix() for path in files}
    ids: dict[str, int | str] = {}
    for path in sorted(files, key=lambda path: role(names[path]) != "train"):
        for number, name in files[path].categories.items():
            ids.setdefault(name, number)
    classes = tuple(ids)
    agree = all(ids[name] == i for file in files.values() for i, name in file.categories.items())
    splits = {n: partial(_read_split, p, n, classes, tree, findings) for p, n in names.items()}
    return Layout(classes, {**splits}, category_ids=tuple(ids.values()) if agree else None)


def _split_name(path: Path, root: Path) -> str:
    stem = path.stem.removeprefix("instances_")
    return stem if role(stem) else split_of(path, root) or stem


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path, _MOST_MIB))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as JSON in UTF-8: {error}.") from None


@contextmanager
def entries(path: Path, items: Any, kind: str) -> Iterator[Iterator[dict[str, Any]]]:
    """Go through a JSON list, and name the entry that any mistake is in."""
    if not isinstance(items, list):
        raise UserError(f"{path} is not in COCO's form: it has no list of {kind}.")
    place = 0

    def counted() -> Iterator[dict[str, Any]]:
        nonlocal place
        for item in items:
            place += 1
            yield item

    try:
        yield counted()
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        shown = json.dumps(items[place - 1])[:120]
        raise UserError(f"{path}, entry {place} of the {kind}: {problem}: {shown}") from None


def key(value: Any) -> str:
    """An id as text, so that 7, 7.0 and "7" are one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def parse_box(item: dict[str, Any]) -> list[float]:
    if not item.get("bbox") and isinstance(parts := item.get("segmentation"), list) and parts:
        x1, y1, x2, y2 = polygon_box(np.hstack(parts))
    elif len(item["bbox"]) == 4:
        x1, y1, w, h = map(float, item["bbox"])
        x2, y2 = x1 + w, y1 + h
    else:
        raise ValueError("a bbox is [x, y, width, height]")
    if not (isfinite(x1 + y1 + x2 + y2) and x1 <= x2 and y1 <= y2):
        raise ValueError("a bbox is four finite numbers, with no negative width or height")
    return [x1, y1, x2, y2]


def _categories(path: Path, content: dict[str, Any], used: set[str]) -> dict[int | str, str]:
    """In order of id. Roboflow adds the parent of all classes as one more, which is left out."""
    found: dict[int | str, str] = {}
    with entries(path, content.get("categories"), "categories") as items:
        for item in items:
            if key(item["id"]) in map(key, found):
                raise ValueError("its id is taken")
            others = (other for other in content["categories"] if other is not item)
            is_parent = any(other.get("supercategory") == item["name"] for other in others)
            if not (is_parent and item.get("supercategory") == "none") or key(item["id"]) in used:
                found[item["id"]] = class_name(item["name"])
    if all(key(number).isdecimal() for number in found):
        return dict(sorted(found.items(), key=lambda pair: int(pair[0])))
    return found


@until_edited
def _load(path: Path) -> _File:
    content = load_json(path)
    content = content if isinstance(content, dict) else {}
    rows = defaultdict(list)
    with entries(path, content.get("annotations", []), "annotations") as items:
        used = {key(item["category_id"]) for item in items}
    categories = _categories(path, content, used)
    labels = {key(number): label for label, number in enumerate(categories)}
    with entries(path, content.get("annotations", []), "annotations") as items:
        for item in items:
            if (label := labels.get(key(item["category_id"]))) is None:
                raise ValueError("its category_id is not among the categories")
            ignored = int(item.get("iscrowd") or 0) or int(item.get("ignore") or 0)
            rows[key(item["image_id"])].append([*parse_box(item), label, ignored])
    records: dict[str, Record] = {}
    with entries(path, content.get("images"), "images") as items:
        for item in items:
            if key(item["id"]) in records:
                raise ValueError("its id is taken")
            table = np.array(rows.pop(key(item["id"]), []), float).reshape(-1, 6)
            records[key(item["id"])] = Record(
                composed(item["file_name"]).replace("\\", "/"),
                None,
                stated_size(item.get("width"), item.get("height")),
                *(table[:, :4], table[:, 4].astype(int), table[:, 5] != 0),
                labelled=bool(used),
                id=item["id"],
            )
    return _File(categories, list(records.values()), sum(map(len, rows.values())))


def _read_split(
    path: Path, split: str, classes: Sequence[str], tree: Tree, findings: Findings
) -> list[Record]:
    file = _load(path)
    findings.note("annotations of an image_id that is not listed, left out", path, file.strays)
    labels = np.array([classes.index(name) for name in file.categories.values()], int)
    images = _find_images([record.name for record in file.records], path, split, tree)
    records, has_images = [], any(images)
    for record, image in zip(file.records, images, strict=True):
        if image is None and has_images:
            findings.note(NO_IMAGE, f"{record.name} in {path}")
            continue
        named = replace(record, name=PurePosixPath(record.name).stem, labels=labels[record.labels])
        with findings.guard():
            records.append(place(named, image, path, findings))
    return records


def _find_images(names: list[str], source: Path, split: str, tree: Tree) -> list[Path | None]:
    """Each `file_name` is relative to some folder, which the file does not state.

    So an image is the file with its name that shares most of its path, and then lies in its split.
    """
    fits: dict[Path, int] = {}
    index: dict[str, list[Path]] = defaultdict(list)
    for image in tree.files(IMAGE_SUFFIXES):
        index[composed(image.name).casefold()].append(image)
        if image.parent not in fits:
            folder = split_of(image, tree.root)
            same = 0 if folder is None else 1 if role(folder) == role(split) else -1
            fits[image.parent] = same + (folder == split) + image.is_relative_to(source.parent)

    def rank(name: str, image: Path) -> tuple[int, int]:
        pairs = zip(PurePosixPath(name).parts[::-1], image.parts[::-1], strict=False)
        return sum(a == composed(b) for a, b in pairs), fits[image.parent]

    near = [index.get(PurePosixPath(name).name.casefold(), []) for name in names]
    best_fit = max((fits[image.parent] for images in near for image in images), default=0)
    found: dict[Path, str] = {}
    chosen: list[Path | None] = []
    for name, images in zip(names, near, strict=True):
        # Where the split has a folder of its own, a namesake in another is another picture.
        ranked = sorted((rank(name, image), image) for image in images)
        ranked = [pair for pair in ranked if pair[0][0] > 1 or pair[0][1] > best_fit - 2]
        if len(ranked) > 1 and ranked[-1][0] == ranked[-2][0]:
            raise UserError(
                f"{name} in {source} may be {ranked[-2][1]} or {ranked[-1][1]}. Put its folder "
                "in its file_name."
            )
        if ranked and found.setdefault(ranked[-1][1], name) != name:
            raise UserError(f"{source} lists {found[ranked[-1][1]]} and {name}, but has one file.")
        chosen.append(ranked[-1][1] if ranked else None)
    return chosen
