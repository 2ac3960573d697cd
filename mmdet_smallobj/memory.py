"""Settings of the allocator and the garbage collector that save time."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
# Once anything has been set, glibc no longer raises its two thresholds as large blocks are freed.
# These are the values at which it would have left them, and the variables that choose others.
_USUAL = (
    (_M_MMAP_MAX, "MALLOC_MMAP_MAX_", 65536),
    (_M_MMAP_THRESHOLD, "MALLOC_MMAP_THRESHOLD_", 32 << 20),
    (_M_TRIM_THRESHOLD, "MALLOC_TRIM_THRESHOLD_", 64 << 20),
)


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, so every step faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """`reuse_freed_memory` for a while. What it has kept is then handed back."""
    reuse_freed_memory()
    try:
        yield
    finally:
        if platform.libc_ver()[0] == "glibc":
            libc = ctypes.CDLL(None)
            for setting, variable, usual in _USUAL:
                libc.mallopt(setting, int(os.environ.get(variable, usual)))
        hand_back_freed_memory()


def hand_back_freed_memory() -> None:
    """To the kernel, once. No setting changes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def making_lasting_objects() -> Iterator[None]:
    """For large imports, in which the collector would search the same objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # which leaves them in the oldest generation
        if enabled:
            gc.enable()
