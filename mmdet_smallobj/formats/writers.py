"""Whole result files, for callers that have not moved to `table.result_text`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .format import CategoryIds
from .table import ONE_FILE_AN_IMAGE as ONE_FILE_AN_IMAGE
from .table import RESULT_FORMATS, result_text
from .table import Result as Result
from .table import default_format as default_format


def _files(
    name: str, results: Sequence[Result], classes: Sequence[str], category_ids: CategoryIds = None
) -> dict[str, str]:
    pieces: dict[str, list[str]] = {}
    for file, text in result_text(name, results, classes, category_ids):
        pieces.setdefault(file, []).append(text)
    return {file: "".join(texts) for file, texts in pieces.items()}


WRITERS = {name: partial(_files, name) for name in RESULT_FORMATS}
coco_files = WRITERS["coco"]


def save(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
