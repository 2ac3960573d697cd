"""Finds, reads and writes pictures. In memory they are (H, W, 3) BGR bytes, as in OpenCV."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from ..datasets.reading import IMAGE_SUFFIXES, is_wanted
from ..errors import UserError


def read_image(path: str | Path) -> np.ndarray:
    """Upright and in colour, as training reads it."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    except cv2.error:
        image = None
    if image is None:
        raise UserError(f"{path} cannot be read as an image.")
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)


def find_images(sources: Iterable[Path], skip: Path) -> dict[str, Path]:
    """The files, and the images under the folders but not under `skip`, by their output names.

    The name is the stem. Later files with the same stem get `-2`, `-3` and so on.
    """
    paths: dict[Path, None] = {}
    for source in sources:
        if not source.exists():
            raise UserError(f"{source}: no such file or folder.")
        inside = (p for p in sorted(source.rglob("*")) if is_wanted(p, IMAGE_SUFFIXES))
        found = [p for p in inside if skip.resolve() not in p.resolve().parents]
        if source.is_dir() and not found:
            raise UserError(f"{source} holds no images ({' '.join(sorted(IMAGE_SUFFIXES))}).")
        paths |= dict.fromkeys(found if source.is_dir() else [source])
    stems = {path.stem.casefold() for path in paths}
    named: dict[str, Path] = {}
    used: set[str] = set()
    for path in paths:
        name, copy = path.stem, 1
        while name.casefold() in used or (copy > 1 and name.casefold() in stems):
            copy += 1
            name = f"{path.stem}-{copy}"
        used.add(name.casefold())
        named[name] = path
    return named
