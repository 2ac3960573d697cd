"""Hands labels to Label Studio as predictions, and takes its JSON export back.

Its boxes are percentages of the upright image, and turn about their top left corner.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from math import cos, radians, sin
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.sax.saxutils import quoteattr

import numpy as np

from ..core.boxes import to_xywh
from ..core.records import Record
from ..errors import UserError
from .reading import entries, load_json, opening
from .shapes import Drawing

_SIDES = ("x", "y", "width", "height")
_BOXES = "rectanglelabels"


def interface(classes: Sequence[str]) -> str:
    """The project's labelling config. Without `category`, its exports would sort the classes."""
    labels = (f'    <Label value={quoteattr(n)} category="{i}"/>\n' for i, n in enumerate(classes))
    return (
        '<View>\n  <Image name="image" value="$image" zoom="true" zoomControl="true"/>\n'
        f'  <RectangleLabels name="label" toName="image">\n{"".join(labels)}'
        "  </RectangleLabels>\n</View>\n"
    )


def tasks(records: Iterable[Record], classes: Sequence[str]) -> str:
    """Each record's name is its image's path under Label Studio's root for local files."""
    return "[" + ",\n".join(json.dumps(_task(record, classes)) for record in records) + "]\n"


def _task(record: Record, classes: Sequence[str]) -> dict[str, Any]:
    assert record.size_wh is not None
    boxes = (100 * to_xywh(record.boxes) / (record.size_wh * 2)).round(6).tolist()
    results = [
        {
            "id": f"box{number}",
            "type": _BOXES,
            "from_name": "label",
            "to_name": "image",
            "original_width": record.size_wh[0],
            "original_height": record.size_wh[1],
            "image_rotation": 0,
            "value": dict(zip(_SIDES, box, strict=True), rotation=0, **{_BOXES: [classes[label]]}),
        }
        for number, (box, label) in enumerate(zip(boxes, record.labels, strict=True))
    ]
    return {
        "data": {"image": f"/data/local-files/?d={quote(record.name)}"},
        "predictions": [{"model_version": "smallobj", "result": results}],
    }


def is_export(path: Path) -> bool:
    return path.is_file() and opening(path, 99).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")


def read_export(path: Path, size_of: Callable[[str], tuple[int, int] | None]) -> list[Drawing]:
    """Each task's last submitted annotation. It has no boxes if `size_of` knows no such image."""
    drawings = []
    with entries(path, load_json(path), "tasks") as items:
        for task in items:
            if "data" not in task:
                raise ValueError('it has no data, so export as "JSON" and not as "JSON-MIN"')
            submitted = [a for a in task.get("annotations", []) if not a.get("was_cancelled")]
            if not submitted:
                continue
            name = _file_name(task["data"]["image"])
            drawing = Drawing(name, size_of(name))
            last = max(submitted, key=lambda annotation: annotation.get("updated_at") or "")
            for result in last["result"] if drawing.size_wh else ():
                _add(drawing, result)
            drawings.append(drawing)
    if not drawings:
        raise UserError(f"{path} has no submitted annotations. Submit some, and export again.")
    return drawings


def _file_name(url: str) -> str:
    parts = urlsplit(url)
    return parse_qs(parts.query).get("d", [unquote(parts.path)])[-1]


def _add(drawing: Drawing, result: dict[str, Any]) -> None:
    if result["type"] != _BOXES:
        if result["type"].endswith("labels"):  # and not a relation, a choice or a comment
            raise ValueError(f"it has {result['type']}, and only {_BOXES} are read")
        return
    value = result["value"]
    if len(value[_BOXES]) != 1:
        raise ValueError(f"a box has one class, but got {value[_BOXES]}")
    percentages = np.array([value[side] for side in _SIDES], float).reshape(2, 2)
    corner, (width, height) = percentages / 100 * np.array(drawing.size_wh)
    angle = radians(value.get("rotation") or 0)
    along = width * np.array([cos(angle), sin(angle)])
    down = height * np.array([-sin(angle), cos(angle)])
    corners = [corner, corner + along, corner + along + down, corner + down]
    drawing.add_outline(value[_BOXES][0], corners)
