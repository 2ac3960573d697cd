"""Decoded images in one temporary file, which a run's ranks and workers share.

The file is mapped, so the kernel keeps in memory what fits and reads only the rows that are used.
"""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import psutil

from .shared_file import shared_file

_SHARE = 0.25  # of the free space, so that checkpoints and other runs have room
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def room(limit: float) -> float:
    """The bytes that a cache may take. A temporary folder that lies in memory has less."""
    folder = Path(tempfile.gettempdir()).resolve()
    free = [shutil.disk_usage(folder).free]
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    if mounts and max(reversed(mounts), key=lambda m: len(m.mountpoint)).fstype == "tmpfs":
        free.append(psutil.virtual_memory().available)
        for path in map(Path, _CONTAINER_LIMITS):
            with suppress(OSError, ValueError):  # there is none, or it is "max"
                free.append(int(path.read_text()))
    return min(limit, _SHARE * min(free))


class ImageCache:
    """Holds the first images that fit in `limit` bytes. Every rank must build it at the same point.

    The file starts with one byte an image, which is set once its pixels are whole.

    Attributes:
        held: how many images have a place.
    """

    def __init__(self, sizes_wh: np.ndarray, limit: float, channels: int = 3) -> None:
        self.sizes_wh = sizes_wh
        self.starts = len(sizes_wh) + np.append(0, (channels * sizes_wh.prod(1)).cumsum())
        self._file = shared_file(int(max(min(room(limit), self.starts[-1]), self.starts[0])))
        self.held = int((self.starts[1:] <= self._file.size).sum())

    def get(self, index: int, load: Callable[[int], np.ndarray]) -> np.ndarray:
        """The image, from `load` unless it is here. It may be read-only."""
        start, end = self.starts[index : index + 2]
        if self._file.read(index, index + 1)[0]:
            return self._file.read(start, end).reshape(*self.sizes_wh[index][::-1], -1)
        image = load(index)
        if index < self.held:
            with suppress(OSError):  # on a full disk, the image is decoded again next time
                if self._file.write(start, image.data) == end - start:
                    self._file.write(index, b"\1")
        return image

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
