"""A temporary file of bytes that a process and its workers all read and write."""

import mmap
import os
import socket
import sys
import tempfile
import weakref
from contextlib import suppress
from multiprocessing import reduction
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import all_gather_object, barrier

_PREFIX = "smallobj-images-"


class NamelessFile:
    """For POSIX. No other run can find it, and it goes when this one ends or dies.

    A machine's ranks share it, so every rank must build it at the same point.
    """

    def __init__(self, size: int) -> None:
        with tempfile.NamedTemporaryFile(prefix=_PREFIX) as own:
            own.truncate(size)
            offers = all_gather_object((socket.gethostname(), own.name))
            # Containers may share a host name and not their folders, hence the second test.
            paths = (p for host, p in offers if host == socket.gethostname() and os.access(p, 6))
            self._open(os.open(next(paths), os.O_RDWR))
            barrier()

    def _open(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        self._bytes = np.frombuffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ), np.uint8)
        self.size = len(self._bytes)

    def read(self, start: int, end: int) -> np.ndarray:
        return self._bytes[start:end]

    def write(self, start: int, data: bytes | memoryview) -> int:
        """Not through the mapping, where a full disk would kill the process."""
        return os.pwrite(self._descriptor, data, start)

    def __getstate__(self) -> Any:
        """For a spawned worker. A forked one inherits the mapping."""
        return reduction.DupFd(self._descriptor)

    def __setstate__(self, duplicate: Any) -> None:
        self._open(duplicate.detach())


class NamedFile:
    """For Windows, where an open file cannot lose its name. Each rank has its own."""

    def __init__(self, size: int) -> None:
        if sys.platform == "win32":  # which refuses to delete those that a live run holds open
            for left_over in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
                with suppress(OSError):
                    left_over.unlink()
        descriptor, name = tempfile.mkstemp(prefix=_PREFIX)
        self.path, self.size = Path(name), size
        weakref.finalize(self, _remove, descriptor, self.path, os.getpid())
        self.write(size - 1, b"\0")

    def read(self, start: int, end: int) -> np.ndarray:
        return np.asarray(np.memmap(self.path, np.uint8, "r", int(start), (int(end - start),)))

    def write(self, start: int, data: bytes | memoryview) -> int:
        with self.path.open("r+b") as file:
            file.seek(start)
            return file.write(data)


def _remove(descriptor: int, path: Path, owner: int) -> None:
    os.close(descriptor)
    if os.getpid() == owner:
        with suppress(OSError):  # an image is still mapped, so the next run deletes it
            path.unlink()


def shared_file(size: int) -> NamelessFile | NamedFile:
    """Filled with zeros. Its `size` may be another rank's."""
    return NamelessFile(size) if hasattr(os, "pwrite") else NamedFile(size)
