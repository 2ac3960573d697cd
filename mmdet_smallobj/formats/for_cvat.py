"""Hands labels to CVAT, and takes its corrections back, both as "COCO 1.0"."""

import json
import zlib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from ..core.boxes import to_xywh
from ..core.records import Record
from ..errors import UserError
from .coco import load_labels
from .reading import MOST_LISTING_MIB
from .shapes import Drawing

_LABEL_FILES = "annotations/instances_*.json"


def label_list(classes: Sequence[str]) -> str:
    """For the Raw tab of a new task's labels."""
    labels = [{"name": name, "type": "rectangle", "attributes": []} for name in classes]
    return json.dumps(labels, ensure_ascii=False)


def write_archive(path: Path, records: Sequence[Record], classes: Sequence[str]) -> None:
    """Each record's name is its image's path in the task."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, record in enumerate(records, start=1):
        assert record.size_wh is not None
        width, height = record.size_wh
        images.append({"id": number, "file_name": record.name, "width": width, "height": height})
        boxes = to_xywh(record.boxes).round(2).tolist()
        for box, label in zip(boxes, record.labels.tolist(), strict=True):
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": label + 1}
            shape = {"bbox": box, "area": round(box[2] * box[3], 2), "segmentation": []}
            annotations.append({**ids, **shape, "iscrowd": 0})
    content = {
        "info": {"description": "Model-labelled by smallobj, except where edited"},
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes, start=1)],
        "images": images,
        "annotations": annotations,
    }
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr(_LABEL_FILES.replace("*", "default"), json.dumps(content))


def read_export(path: Path) -> list[Drawing]:
    """From the archive, the folder that it unpacks to, or its JSON file."""
    if path.suffix.lower() == ".zip" and path.is_file():
        with TemporaryDirectory() as folder:
            drawings = _drawings(list(_unpacked(path, folder)))
    else:
        drawings = _drawings(sorted(path.glob(_LABEL_FILES)) if path.is_dir() else [path])
    if not drawings:
        raise UserError(
            f'{path} has no {_LABEL_FILES} that lists images. Export from CVAT as "COCO 1.0", or '
            'from Label Studio as "JSON".'
        )
    return drawings


def _unpacked(path: Path, folder: str) -> Iterator[Path]:
    try:
        with ZipFile(path) as archive:
            for member in archive.infolist():
                if fnmatch(member.filename, _LABEL_FILES):
                    if member.file_size > MOST_LISTING_MIB * 2**20:
                        raise UserError(f"{path} holds a file of over {MOST_LISTING_MIB} MiB.")
                    yield Path(archive.extract(member, folder))
    except (BadZipFile, zlib.error) as error:
        raise UserError(f"{path} cannot be unpacked: {error}. Download it again.") from None


def _drawings(files: list[Path]) -> list[Drawing]:
    drawings = []
    for file in map(load_labels, files):
        classes = list(file.categories.values())
        for record in file.records:
            drawings.append(Drawing(record.name, record.size_wh))
            for label, box in zip(record.labels, record.boxes, strict=True):
                drawings[-1].add(classes[label], box)
    return drawings
