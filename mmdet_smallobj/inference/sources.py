"""Finds the pictures and videos that a user names, and reads and writes videos."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from ..core.images import IMAGE_SUFFIXES
from ..errors import UserError
from ..formats.reading import is_wanted

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts", ".mpg"})
_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _expand(source: Path, skip: Path | None) -> list[Path]:
    """A name that exists is never taken for a pattern."""
    if source.is_file():
        return [source]
    if source.is_dir():
        inside: Iterable[Path] = source.rglob("*")
    elif glob.escape(str(source)) != str(source):
        inside = map(Path, glob.glob(str(source), recursive=True))  # noqa: PTH207
    else:
        raise UserError(f"{source}: no such file or folder.")
    found = sorted(p for p in inside if is_wanted(p.name, _SUFFIXES) and not p.is_dir())
    if found := [p for p in found if skip is None or skip.resolve() not in p.resolve().parents]:
        return found
    raise UserError(f"{source} holds no images or videos ({' '.join(sorted(_SUFFIXES))}).")


def find_files(sources: Iterable[str | Path], skip: Path | None = None) -> dict[str, Path]:
    """The files of files, folders and patterns, but none from under `skip`, by output name.

    The name is the stem. Later files with the same stem get `-2`, `-3` and so on.
    """
    paths = dict.fromkeys(p for s in sources for p in _expand(Path(s).expanduser(), skip))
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


class Video:
    """A video file's frames, upright. `length` is the count that the file states."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise UserError(f"{path} cannot be read as a video.")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.fps = self._capture.get(cv2.CAP_PROP_FPS) or 25
        self.length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)

    def __iter__(self) -> Iterator[np.ndarray]:
        count = 0
        while (frame := self._capture.read()[1]) is not None:
            count += 1
            yield frame
        if count < 0.9 * self.length:  # some containers only estimate it
            raise UserError(f"{self.path} breaks off after {count} of {self.length} frames.")


def open_video_writer(path: Path, fps: float, first: np.ndarray) -> cv2.VideoWriter:
    path.parent.mkdir(parents=True, exist_ok=True)
    codec, size = cv2.VideoWriter.fourcc(*"mp4v"), first.shape[1::-1]
    writer = cv2.VideoWriter(str(path.absolute()), cv2.CAP_FFMPEG, codec, fps, size)
    if not writer.isOpened():
        raise UserError(f"{path} cannot be written at {size[0]}×{size[1]}. Give --no-pictures.")
    return writer
