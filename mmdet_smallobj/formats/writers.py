"""Result formats. Each takes results and class names, and gives files' names and text."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.boxes import to_xywh
from ..core.detections import Detections
from . import coco, visdrone, voc


class Result(NamedTuple):
    name: str
    image: Path
    size_wh: tuple[int, ...]
    found: Detections
    frame: int | None = None
    id: int | str | None = None  # the image's own, in a COCO dataset


def _visdrone(results: Sequence[Result], classes: Sequence[str]) -> dict[str, str]:
    return visdrone.format_results({p.name: p.found for p in results})


def _voc(results: Sequence[Result], classes: Sequence[str]) -> dict[str, str]:
    return voc.format_results({p.name: p.found for p in results}, classes)


def _yolo(results: Sequence[Result], classes: Sequence[str]) -> dict[str, str]:
    files = {}
    for name, _, size_wh, found, *_ in results:
        boxes = to_xywh(found.boxes) / (size_wh * 2)
        boxes[:, :2] += boxes[:, 2:] / 2
        rows = np.column_stack([found.labels, boxes, found.scores]).tolist()
        files[f"{name}.txt"] = "".join(("{:.0f}" + " {:.6f}" * 5 + "\n").format(*r) for r in rows)
    return files


def coco_files(
    results: Sequence[Result],
    classes: Sequence[str],
    category_ids: Sequence[int | str] | None = None,
) -> dict[str, str]:
    images, annotations = [], []
    category_ids = category_ids or range(1, len(classes) + 1)
    for place, (_, image, (width, height), found, frame, own) in enumerate(results, start=1):
        number = place if own is None else own
        images.append({"id": number, "file_name": str(image), "width": width, "height": height})
        if frame is not None:
            images[-1]["frame"] = frame
        boxes = to_xywh(found.boxes.astype(float)).round(2).tolist()
        for box, score, label in zip(boxes, found.scores.tolist(), found.labels, strict=True):
            ids = {"image_id": number, "category_id": category_ids[label]}
            shape = {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0}
            annotations.append({**ids, **shape, "score": round(score, 6)})
    content = {
        "images": images,
        "categories": [
            {"id": i, "name": name} for i, name in zip(category_ids, classes, strict=True)
        ],
        "annotations": [{"id": i, **item} for i, item in enumerate(annotations, start=1)],
    }
    return {coco.RESULTS_NAME: json.dumps(content)}


WRITERS: dict[str, Callable[[Sequence[Result], Sequence[str]], dict[str, str]]] = {
    "visdrone": _visdrone,
    "coco": coco_files,
    "yolo": _yolo,
    "voc": _voc,
}
ONE_FILE_AN_IMAGE = ("visdrone", "yolo")


def default_format(classes: Sequence[str]) -> str:
    """The format of the dataset that the classes belong to, which `smallobj score` reads."""
    known: dict[tuple[str, ...], str] = {visdrone.CLASSES: "visdrone", voc.CLASSES: "voc"}
    return known.get(tuple(classes), "coco")


def save(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
