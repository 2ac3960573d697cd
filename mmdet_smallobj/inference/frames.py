"""The images of files and videos, decoded while the one before is being worked on."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from ..core.ahead import ahead
from ..core.bands import Bands, visible
from ..core.images import ORDINARY, as_pixels
from ..core.scene import MOST_HELD, Scene, read_scene, scene_of
from ..errors import UserError
from .sources import Input, is_video
from .streams import Stream, read_stream


@dataclass(frozen=True, eq=False)
class Frame:
    """One image, or one frame of a video.

    Attributes:
        name: unique in its run: the file's stem, or an array's place among the sources.
        path: None for an array. For a stream, it is an object that prints as its address.
        frame: its number in a video, counted from 1.
        scene: its pixels as the model takes them, and its place on the map.
        time: its seconds since the video's first frame.
    """

    name: str
    path: Input | None
    frame: int | None
    scene: Scene
    time: float | None

    @cached_property
    def image(self) -> np.ndarray:
        """The upright BGR pixels. A large raster is read whole only when they are asked for."""
        return visible(self.scene.pixels())

    @property
    def size_wh(self) -> tuple[int, int]:
        width, height = self.scene.size_wh.tolist()
        return width, height


@dataclass(frozen=True)
class End:
    """Follows a source's last frame. It has an `error` if the source could not be read whole."""

    name: str
    error: UserError | None = None


def read_photo(name: str, path: Path, bands: Bands) -> Frame:
    return Frame(name, path, None, read_scene(path, bands), None)


def read_frames(
    sources: dict[str, Input], bands: Bands = ORDINARY, batch: int = 1
) -> Generator[Frame | End, None, None]:
    """The frames of each source in turn, and its `End`."""
    for are_live, group in groupby(sources.items(), lambda item: isinstance(item[1], Stream)):
        frames = _decoded(list(group), bands)
        # A live frame that is read ahead grows old. Each photo is followed by an `End`.
        yield from frames if are_live else ahead(frames, 2 * batch)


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
        yield Frame(name, source, number, scene_of(as_pixels(image, bands, source)), time)


def in_batches(
    items: Iterable[Frame | End], batch: Callable[[], int]
) -> Iterator[list[Frame | End]]:
    """All the items in order, in lists of which each has up to `batch` frames of one size.

    A live frame never waits for others, and neither does an image with many tiles of its own.
    """
    waiting: list[Frame | End] = []
    sizes: list[tuple[int, int]] = []
    for item in items:
        if isinstance(item, Frame):
            is_alone = isinstance(item.path, Stream) or item.scene.size_wh.prod() > MOST_HELD
            if sizes and (is_alone or item.size_wh != sizes[0]):
                yield waiting
                waiting, sizes = [], []
            sizes.append(item.size_wh)
        waiting.append(item)
        if not sizes or is_alone or len(sizes) >= batch():
            yield waiting
            waiting, sizes = [], []
    if waiting:
        yield waiting
