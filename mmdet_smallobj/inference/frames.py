"""The images of files and videos, decoded while the one before is being worked on."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..core.images import read_image
from ..errors import UserError
from .sources import is_video

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Frame:
    """One image, or one frame of a video.

    Attributes:
        name: unique in its run: the file's stem, or an array's place among the sources.
        path: None for an array.
        frame: its number in a video, counted from 1.
        image: the upright BGR pixels.
        time: its seconds since the video's first frame.
    """

    name: str
    path: Path | None
    frame: int | None
    image: np.ndarray
    time: float | None


@dataclass(frozen=True)
class End:
    """Follows a source's last frame. It has an `error` if the source could not be read whole."""

    name: str
    error: UserError | None = None


def read_frames(files: dict[str, Path]) -> Generator[Frame | End, None, None]:
    """The frames of each file in turn, and its `End`."""
    return _ahead(_decoded(files))


def _decoded(files: dict[str, Path]) -> Generator[Frame | End, None, None]:
    for name, path in files.items():
        try:
            yield from _frames_of(name, path)
        except UserError as error:
            yield End(name, error)
        else:
            yield End(name)


def _frames_of(name: str, path: Path) -> Iterator[Frame]:
    if is_video(path):
        from .video import read_video

        for number, time, image in read_video(path):
            yield Frame(name, path, number, image, time)
    else:
        yield Frame(name, path, None, read_image(path), None)


def _ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Make the next items in another thread while this one is used.

    Two are asked for, because the next may be a mere `End`.
    """
    with closing(items), ThreadPoolExecutor(1) as pool:
        coming, after = pool.submit(next, items, None), pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming, after = after, pool.submit(next, items, None)
            yield item
