"""Reads any tool's detections, in whichever of the table's formats they are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.detections import Detections
from ..core.records import Record
from ..errors import UserError
from .block_results import Wholes
from .format import Found, Split
from .layer_results import read_layer_results
from .layers import is_layer_file
from .layout import NAMELESS, Findings, Layout, find_class
from .map_results import MAP_FORMATS
from .table import RESULT_FILES, result_files


def read_results(
    path: Path,
    records: Sequence[Record],
    layout: Layout,
    findings: Findings | None = None,
    file_format: str | None = None,
) -> list[Detections]:
    """One `Detections` for each record, with labels that count through the layout's classes.

    A class that the dataset lacks has nothing to find, and gets the label -1.
    """
    if not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    wholes = Wholes(records)
    split = Split(wholes.records, layout, findings or Findings())
    if layer_file := _layer_file(path, split, file_format):
        found = read_layer_results(layer_file, split)
    else:
        found = result_files(file_format or _detect(path, split)).read(path, split)
    return wholes.shared_out(_relabelled(found, path, split))


def _layer_file(path: Path, split: Split, file_format: str | None) -> Path | None:
    """In a folder, the layer is a copy of any results in pixels, so those come first."""
    if path.is_file():
        return path if is_layer_file(path) else None
    if file_format in MAP_FORMATS:
        if not (file := path / MAP_FORMATS[file_format]).is_file():
            raise UserError(f"{path} has no {file.name}.")
        return file
    if file_format or any(files.evidence(path, split) for files in RESULT_FILES.values()):
        return None
    return next((path / name for name in MAP_FORMATS.values() if (path / name).is_file()), None)


def _detect(path: Path, split: Split) -> str:
    evidence = {name: files.evidence(path, split) for name, files in RESULT_FILES.items()}
    found = {name: paths[0] for name, paths in evidence.items() if paths}
    if len(found) > 1:
        listing = " and ".join(f"{name} ({file.name})" for name, file in found.items())
        raise UserError(
            f"{path} has results as {listing}, which may be from different runs. Choose one with "
            "--format."
        )
    if not found:
        raise UserError(
            f"{path} has no results for images such as {split.records[0].name} in a known format "
            f"({', '.join(RESULT_FILES)}). If they are for another split, name that with --split."
        )
    return next(iter(found))


def _relabelled(found: Found, path: Path, split: Split) -> list[Detections]:
    classes = split.layout.classes
    table = np.array([find_class(name, classes) for name in found.classes], int)
    if len(table) == len(classes) == 1 and (split.layout.nameless or NAMELESS in found.classes):
        table[0] = 0
    if len(table) and table.max() < 0:
        raise UserError(
            f"{path} has none of the dataset's classes ({', '.join(classes):.200}). It has "
            f"{', '.join(found.classes):.200}."
        )
    labels = np.concatenate([rows.labels for rows in found.detections])
    counts = np.bincount(labels, minlength=len(table))
    for name, label, count in zip(found.classes, table, counts, strict=True):
        if label < 0:
            split.findings.note(f"detections of {name!r}, a class that is not scored", path, count)
        elif classes[label] != name:
            split.findings.note(f"detections of {name!r}, taken as {classes[label]!r}", path, count)
    return [replace(rows, labels=table[rows.labels]) for rows in found.detections]
