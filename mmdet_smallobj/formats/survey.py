"""Reads a whole dataset, pixels included, and goes on past whatever is wrong with it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from ..core.records import Record
from .dataset import Dataset, open_dataset
from .layout import Findings
from .repair import repair

_THUMBNAIL = 24
_ALIKE = 1.5  # grey levels of difference, as a root mean square, that saving again may cause


@dataclass(frozen=True)
class Survey:
    """`notes` are on what training would drop or change, and `faults` would stop it."""

    data: Dataset
    splits: dict[str, list[Record]]
    notes: list[str]
    duplicates: list[str]
    faults: list[str]


def survey(root: Path, data_format: str | None = None) -> Survey:
    findings = Findings(tolerant=True)
    data = open_dataset(root, data_format, findings)
    splits, thumbnails, notes = {}, {}, findings.take()
    for name in data.layout.splits:
        with findings.guard():
            splits[name] = records = data.read(name)
            for record in (record for record in records if record.size_wh):
                repair(record, findings)
            thumbnails[name] = _thumbnails([r.image for r in records if r.image], findings)
        notes += [f"{name}: {note}" for note in findings.take()]
    # VOC's trainval is train and val together, on purpose.
    rivals = [pair for pair in combinations(thumbnails, 2) if not _is_union(*sorted(pair, key=len))]
    duplicates = [
        f"{a}: {first} and {b}: {second}"
        for a, b in rivals
        for first, second in _look_alike(thumbnails[a], thumbnails[b])
    ]
    return Survey(data, splits, notes, duplicates, findings.faults)


def _is_union(part: str, whole: str) -> bool:
    return whole == "trainval" and part in ("train", "val")


def _thumbnail(path: Path) -> np.ndarray | None:
    """Pillow, unlike OpenCV, notices a file that breaks off."""
    try:
        with Image.open(path) as image:
            image.draft("L", (8 * _THUMBNAIL,) * 2)
            grey = image.convert("F" if len(image.getbands()) == 1 and image.mode != "P" else "L")
            return np.asarray(grey.resize((_THUMBNAIL,) * 2, Image.Resampling.BOX), np.float32)
    except (OSError, SyntaxError, ValueError):
        return None


def _thumbnails(paths: list[Path], findings: Findings) -> dict[Path, np.ndarray]:
    found = {}
    with ThreadPoolExecutor() as pool:
        made = tqdm(pool.map(_thumbnail, paths), total=len(paths), disable=None, leave=False)
        for path, pixels in zip(paths, made, strict=True):
            if pixels is None:
                findings.faults.append(f"{path} is damaged or cut short. Replace or remove it.")
            else:
                found[path] = pixels.ravel()
    return found


def _look_alike(
    first: dict[Path, np.ndarray], second: dict[Path, np.ndarray]
) -> list[tuple[Path, Path]]:
    """Each of `second` that has a twin in `first`. Resized and re-saved copies count."""
    if not first or not second:
        return []
    paths, a = list(first), np.array(list(first.values()), float)
    names, squares, pairs = list(second), (a**2).sum(1), []
    for start in range(0, len(names), 256):
        b = np.array([second[name] for name in names[start : start + 256]], float)
        distances = (squares - 2 * b @ a.T + (b**2).sum(1, keepdims=True)) / a.shape[1]
        # In a featureless picture, such as open sea, the tolerance would match everything.
        limits = np.minimum(_ALIKE, 0.1 * b.std(1) + 0.01) ** 2
        twins = np.flatnonzero(distances.min(1) < limits)
        pairs += [(paths[distances[row].argmin()], names[start + row]) for row in twins]
    return pairs
