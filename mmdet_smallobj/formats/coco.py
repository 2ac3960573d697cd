"""COCO JSON, with one file a split, and detections in COCO's form."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from ..core.boxes import to_xywh
from ..core.detections import Detections
from ..core.records import Record
from ..errors import UserError
from .format import CategoryIds, Format, Found, LabelFiles, Pieces, Result, ResultFiles, Split
from .layers import is_layer_file
from .layout import Findings, Layout, class_name
from .listing import Images, split_of_file
from .pairing import stated_size
from .reading import Tree, entries, load_json, opening, until_edited
from .scored import Rows, as_detections, checked_score, file_meant, image_finder, single_file
from .shapes import ENCLOSED, polygon_box, turned_box
from .splits import role

_RESULTS_NAME = "detections.json"
_LIST_NAME = "detections.bbox.json"
_OUR_INFO = {"description": "Detections by smallobj"}
_KEYS = re.compile(rb'[^{\[]*\{.*"(images|annotations)"\s*:\s*\[', re.DOTALL)
_USUAL_NAME = re.compile(r"instances_[A-Za-z]+\d*|_annotations\.coco")  # even if it is broken


@dataclass(frozen=True)
class LabelFile:
    """Each record's name is its `file_name`, and its labels count through `categories`."""

    categories: dict[int | str, str]
    records: list[Record]
    strays: int
    enclosed: int


def evidence(root: Path, tree: Tree) -> list[Path]:
    if root.is_file():
        return [] if is_layer_file(root) else single_file(root, _RESULTS_NAME)
    files = [p for p in tree.files({".json"}, each=50) if p.name != _RESULTS_NAME]
    files = [p for p in files if not p.name.startswith(("captions_", "person_keypoints_"))]
    return [p for p in files if _USUAL_NAME.fullmatch(p.stem) or _KEYS.match(opening(p, 2**20))]


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    files: dict[Path, LabelFile] = {}
    for path in evidence(root, tree):
        with findings.guard():
            files[path] = load_labels(path)
    names = {path: _split_name(path, tree.root) for path in files}
    if len(set(names.values())) < len(names):
        names = {path: path.relative_to(tree.root).with_suffix("").as_posix() for path in files}
    ids: dict[str, int | str] = {}
    for path in sorted(files, key=lambda path: role(names[path]) != "train"):
        for number, name in files[path].categories.items():
            ids.setdefault(name, number)
    classes = tuple(ids)
    agree = all(ids[name] == i for file in files.values() for i, name in file.categories.items())
    images = Images(tree, findings)
    return Layout(
        classes,
        {name: partial(_read_split, path, name, classes, images) for path, name in names.items()},
        category_ids=tuple(ids.values()) if agree else None,
    )


def _split_name(path: Path, root: Path) -> str:
    return (split_of_file(path, root) or path.stem).removeprefix("instances_")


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
    degrees = _rotation(item)
    return turned_box([x1, y1, x2, y2], degrees) if degrees else [x1, y1, x2, y2]


def _rotation(item: dict[str, Any]) -> float:
    """CVAT gives a turned box as it was before it was turned, and the angle as an attribute."""
    attributes = item.get("attributes")
    degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    if not isfinite(degrees):
        raise ValueError("its rotation is not a finite number")
    return degrees % 180


def _file_name(image: dict[str, Any]) -> str:
    name = image.get("file_name", image.get("filename"))
    if not isinstance(name, str):
        raise ValueError("it has no file_name")
    return name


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
def load_labels(path: Path) -> LabelFile:
    content = load_json(path)
    content = content if isinstance(content, dict) else {}
    annotations = content.get("annotations", content.get("annotation", []))  # as HIT-UAV has it
    rows, enclosed = defaultdict(list), 0
    with entries(path, annotations, "annotations") as items:
        used = {key(item["category_id"]) for item in items}
    categories = _categories(path, content, used)
    labels = {key(number): label for label, number in enumerate(categories)}
    with entries(path, annotations, "annotations") as items:
        for item in items:
            if (label := labels.get(key(item["category_id"]))) is None:
                raise ValueError("its category_id is not among the categories")
            ignored = int(item.get("iscrowd") or 0) or int(item.get("ignore") or 0)
            rows[key(item["image_id"])].append([*parse_box(item), label, ignored])
            enclosed += not item.get("bbox") or _rotation(item) != 0
    records: dict[str, Record] = {}
    with entries(path, content.get("images"), "images") as items:
        for item in items:
            if key(item["id"]) in records:
                raise ValueError("its id is taken")
            table = np.array(rows.pop(key(item["id"]), []), float).reshape(-1, 6)
            records[key(item["id"])] = Record(
                _file_name(item),
                None,
                stated_size(item.get("width"), item.get("height")),
                *(table[:, :4], table[:, 4].astype(int), table[:, 5] != 0),
                labelled=bool(used),
                id=item["id"],
            )
    return LabelFile(categories, list(records.values()), sum(map(len, rows.values())), enclosed)


def _read_split(path: Path, split: str, classes: Sequence[str], images: Images) -> list[Record]:
    file, note = load_labels(path), images.findings.note
    note("annotations of an image_id that is not listed, left out", path, file.strays)
    note(ENCLOSED, path, file.enclosed)
    labels = np.array([classes.index(name) for name in file.categories.values()], int)
    records = [replace(record, labels=labels[record.labels]) for record in file.records]
    return images.attach({path: records}, split)


def _result_evidence(path: Path, split: Split) -> list[Path]:
    return single_file(path, _RESULTS_NAME)


def _read_results(path: Path, split: Split) -> Found:
    """A list of detections, or a whole COCO file whose `annotations` have scores."""
    path = file_meant(path, _RESULTS_NAME)
    content = load_json(path)
    content = content if isinstance(content, dict) else {"annotations": content}
    image_of, names = _image_finder(path, content, split), _class_names(path, content, split)
    rows: list[Rows] = [[] for _ in split.records]
    labels: dict[str, int] = {}
    with entries(path, content.get("annotations"), "detections") as items:
        for item in items:
            if (index := image_of(item)) is None:
                continue
            name = item.get("category_name") or names.get(key(item["category_id"]))
            if name is None:
                raise ValueError(f"its category_id is not one of {', '.join(names):.80}")
            if name not in labels:
                labels[name] = len(labels)
            rows[index].append([*parse_box(item), checked_score(item["score"]), labels[name]])
        classes = [*map(class_name, labels), *(n for n in names.values() if n not in labels)]
    return Found([as_detections(image).best_first() for image in rows], classes)


def _image_finder(path: Path, content: dict[str, Any], split: Split) -> Callable[[Any], int | None]:
    """Images go by file name where the results have one, or else by the dataset's id or stem."""
    records, named = split.records, image_finder(split.records)
    by_id: dict[str, int | None] = {}
    with entries(path, content.get("annotations"), "detections") as items:
        used = {key(item.get("image_id")) for item in items}
    if "images" in content:
        with entries(path, content["images"], "images") as items:
            by_id.update((key(item["id"]), named(_file_name(item))) for item in items)
        # Some tools list only the images that they found something in.
        omits_empty = content.get("info") != _OUR_INFO and by_id.keys() <= used
        _check_coverage(path, Counter(by_id.values()), omits_empty, split)
    else:
        own = {key(record.id): i for i, record in enumerate(records) if record.id is not None}
        stems = {record.name: index for index, record in enumerate(records)}
        stems = {str(int(name)): i for name, i in stems.items() if name.isdecimal()} | stems
        by_id.update(max(own, stems, key=lambda ids: len(used & ids.keys())))

    def find(item: dict[str, Any]) -> int | None:
        if "file_name" in item and (index := named(item["file_name"])) is not None:
            return index
        if key(item["image_id"]) not in by_id:
            raise ValueError("its image_id is not an id or a file's stem in this split")
        return by_id[key(item["image_id"])]

    return find


def _check_coverage(
    path: Path, listed: Counter[int | None], omits_empty: bool, split: Split
) -> None:
    names = [record.name for record in split.records]
    repeated = [name for index, name in enumerate(names) if listed[index] > 1]
    lacking = [name for index, name in enumerate(names) if not listed[index]]
    if wrong := repeated or ([] if omits_empty and not listed[None] else lacking):
        raise UserError(
            f"{path} lacks or repeats {len(wrong)} of the split's {len(names)} images, such as "
            f"{wrong[0]}. If it is for another split, name that with --split."
        )
    for name in lacking:
        split.findings.note("images that the results do not list, taken as empty", name)


def _class_names(path: Path, content: dict[str, Any], split: Split) -> dict[str, str]:
    """The name of each id: by the file's own list, or else by the dataset's ids or numbers."""
    layout = split.layout.numbered
    if "categories" in content:
        with entries(path, content["categories"], "categories") as items:
            return {key(item["id"]): class_name(item["name"]) for item in items}
    with entries(path, content.get("annotations"), "detections") as items:
        used = {key(item["category_id"]) for item in items if not item.get("category_name")}
    if not used:
        return {}
    if layout.category_ids:
        return dict(zip(map(key, layout.category_ids), layout.classes, strict=True))
    from_0, from_1 = ({str(i): n for i, n in enumerate(layout.classes, first)} for first in (0, 1))
    if "0" in used:
        return from_0
    if not used <= from_0.keys():
        return from_1
    pairs = _ids_on_objects(path, content, split)
    names = max(from_1, from_0, key=lambda names: sum(pairs[pair] for pair in names.items()))
    first = next(iter(names))
    split.findings.note(f"files whose category ids fit the labels if counted from {first}", path)
    return names


def _ids_on_objects(path: Path, content: dict[str, Any], split: Split) -> Counter[tuple[str, str]]:
    """How often a detection with each category id has its centre on an object of each class."""
    image_of = _image_finder(path, content, split._replace(findings=Findings()))
    pairs: Counter[tuple[str, str]] = Counter()
    with entries(path, content.get("annotations"), "detections") as items:
        for item in items:
            if (index := image_of(item)) is not None and "category_id" in item:
                record, centre = split.records[index], np.reshape(parse_box(item), (2, 2)).mean(0)
                under = ((record.boxes[:, :2] <= centre) & (centre <= record.boxes[:, 2:])).all(1)
                for label in record.labels[under]:
                    pairs[key(item["category_id"]), split.layout.classes[label]] += 1
    return pairs


def _write(results: Iterable[Result], classes: Sequence[str], category_ids: CategoryIds) -> Pieces:
    """A whole COCO file, and its detections again as the bare list that pycocotools loads."""
    ids = category_ids or range(1, len(classes) + 1)
    categories = [{"id": number, "name": name} for number, name in zip(ids, classes, strict=True)]

    def numbered() -> Iterator[tuple[int | str, Result]]:
        return ((place if r.id is None else r.id, r) for place, r in enumerate(results, start=1))

    def annotations() -> Iterator[list[dict[str, Any]]]:
        count = 0
        for number, found in ((n, part) for n, r in numbered() for part in r.found.parts()):
            rows = enumerate(_detection_entries(found, ids), start=count + 1)
            yield [{"id": i, "image_id": number, **row, "iscrowd": 0} for i, row in rows]
            count += len(found)

    def bare(result: Result) -> list[dict[str, Any]]:
        image: dict[str, Any] = {"image_id": result.id}
        if result.id is None:  # COCO's own images are named by their ids
            stem = int(result.name) if result.name.isdecimal() else result.name
            image = {"image_id": stem, "file_name": str(result.image)}
        rows = zip(_detection_entries(result.found, ids), result.found.labels, strict=True)
        return [{**image, **row, "category_name": classes[label]} for row, label in rows]

    yield _RESULTS_NAME, f'{{"info": {json.dumps(_OUR_INFO)}, "images": '
    yield from _json_list(_RESULTS_NAME, ([_image_entry(*pair)] for pair in numbered()))
    yield _RESULTS_NAME, f', "categories": {json.dumps(categories)}, "annotations": '
    yield from _json_list(_RESULTS_NAME, annotations())
    yield _RESULTS_NAME, "}"
    yield from _json_list(_LIST_NAME, map(bare, Result.in_parts(results)))


def _image_entry(number: int | str, result: Result) -> dict[str, Any]:
    width, height = result.size_wh
    entry = {"id": number, "file_name": str(result.image), "width": width, "height": height}
    return entry if result.frame is None else {**entry, "frame": result.frame}


def _detection_entries(found: Detections, ids: Sequence[int | str]) -> Iterator[dict[str, Any]]:
    boxes = to_xywh(found.boxes.astype(float)).round(2).tolist()
    for box, score, label in zip(boxes, found.scores.tolist(), found.labels, strict=True):
        area = round(box[2] * box[3], 2)
        yield {"category_id": ids[label], "bbox": box, "area": area, "score": round(score, 6)}


def _json_list(file: str, batches: Iterable[list[dict[str, Any]]]) -> Pieces:
    yield file, "["
    for index, batch in enumerate(filter(None, batches)):
        yield file, (", " if index else "") + json.dumps(batch)[1:-1]
    yield file, "]"


FORMAT = Format(
    "coco",
    LabelFiles("COCO's JSON files", evidence, open_layout),
    ResultFiles(_result_evidence, _read_results, _write),
)
