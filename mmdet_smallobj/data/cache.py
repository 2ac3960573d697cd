"""Decoded images in one temporary file, which all of a machine's ranks and workers share.

The file is mapped, so the kernel keeps in memory what fits and reads only the rows that are used.
It has no name once it is open: no other run can find it, and it goes when this one ends or dies.
"""

import mmap
import os
import shutil
import socket
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.reduction import DupFd
from typing import Any, Self

import numpy as np
from mmengine.dist import all_gather_object, barrier

_DISK_SHARE = 0.25  # of the free space, so that checkpoints and other runs have room


class ImageCache:
    """Holds the first images that fit in `limit` bytes. Every rank must build it at the same point.

    The file starts with one byte an image, which is set once its pixels are whole.

    Attributes:
        held: how many images have a place.
    """

    def __init__(self, sizes_wh: np.ndarray, limit: float) -> None:
        self.sizes_wh = sizes_wh
        self.starts = len(sizes_wh) + np.append(0, (3 * sizes_wh.prod(1)).cumsum())
        limit = min(limit, _DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free)
        with tempfile.NamedTemporaryFile(prefix="smallobj-images-") as own:
            own.truncate(int(max(min(limit, self.starts[-1]), self.starts[0])))
            offers = all_gather_object((socket.gethostname(), own.name))
            # Containers may share a host name and not their folders, hence the second test.
            paths = (p for host, p in offers if host == socket.gethostname() and os.access(p, 6))
            self._open(os.open(next(paths), os.O_RDWR))
            barrier()

    def _open(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        self._bytes = np.frombuffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ), np.uint8)
        self.held = int((self.starts[1:] <= len(self._bytes)).sum())

    def get(self, index: int, load: Callable[[int], np.ndarray]) -> np.ndarray:
        """The image, from `load` unless it is here. It may be read-only."""
        start, end = self.starts[index : index + 2]
        if self._bytes[index]:
            return self._bytes[start:end].reshape(*self.sizes_wh[index][::-1], 3)
        image = load(index)
        if index < self.held:
            with suppress(OSError):  # on a full disk, the image is decoded again next time
                if os.pwrite(self._descriptor, image.data, start) == end - start:
                    os.pwrite(self._descriptor, b"\1", index)
        return image

    def __getstate__(self) -> tuple[Any, ...]:
        """For a spawned worker. A forked one inherits the mapping."""
        return self.sizes_wh, self.starts, DupFd(self._descriptor)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.sizes_wh, self.starts, duplicate = state
        self._open(duplicate.detach())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
