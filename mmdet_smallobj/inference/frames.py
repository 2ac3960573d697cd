"""The images of files and videos, decoded while the one before is being worked on."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..core.bands import Bands, visible
from ..core.images import ORDINARY, as_pixels, ground_xy, read_image
from ..errors import UserError
from .sources import Input, is_video
from .streams import Stream, read_stream

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Frame:
    """One image, or one frame of a video.

    Attributes:
        name: unique in its run: the file's stem, or an array's place among the sources.
        path: None for an array. For a stream, it is an object that prints as its address.
        frame: its number in a video, counted from 1.
        pixels: upright, in the model's bands.
        time: its seconds since the video's first frame.
        ground_xy: the metres that a pixel covers, if it is georeferenced.
    """

    name: str
    path: Input | None
    frame: int | None
    pixels: np.ndarray
    time: float | None
    ground_xy: np.ndarray | None = None

    @property
    def image(self) -> np.ndarray:
        """The upright BGR pixels."""
        return visible(self.pixels)

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


@dataclass(frozen=True)
class End:
    """Follows a source's last frame. It has an `error` if the source could not be read whole."""

    name: str
    error: UserError | None = None


def read_photo(name: str, path: Path, bands: Bands) -> Frame:
    return Frame(name, path, None, read_image(path, bands), None, ground_xy(path))


def read_frames(
    sources: dict[str, Input], bands: Bands = ORDINARY
) -> Generator[Frame | End, None, None]:
    """The frames of each source in turn, and its `End`."""
    for are_live, group in groupby(sources.items(), lambda item: isinstance(item[1], Stream)):
        frames = _decoded(list(group), bands)
        yield from frames if are_live else _ahead(frames)  # a frame that is read ahead grows old


def _decoded(sources: list[tuple[str, Input]], bands: Bands) -> Generator[Frame | End, None, None]:
    for name, source in sources:
        try:
            yield from _frames_of(name, source, bands)
        except UserError as error:
            yield End(name, error)
        else:
            yield End(name)


def _frames_of(name: str, source: Input, bands: Bands) -> Iterator[Frame]:
    if isinstance(source, Stream):
        frames = read_stream(source)
    elif is_video(source):
        from .video import read_video

        frames = read_video(source)
    else:
        yield read_photo(name, source, bands)
        return
    for number, time, image in frames:
        yield Frame(name, source, number, as_pixels(image, bands, source), time)


def _ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Make the next items in another thread while this one is used.

    Two are asked for, because the next may be a mere `End`.
    """
    with closing(items), ThreadPoolExecutor(1) as pool:
        coming, after = pool.submit(next, items, None), pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming, after = after, pool.submit(next, items, None)
            yield item
