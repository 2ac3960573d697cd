"""Lets crops come from more images than the cache holds, with little decoding.

At any time, windows are cut from a pool of images. Each stays long enough to repay its decoding,
and then gives its place to the next. The pool depends only on a sample's position in the run, so
all ranks and workers want the same images at about the same time.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from .shared_file import shared_file

_MOST_IN_POOL = 64
_SPARE = 0.25  # of the slots, for the workers that are ahead of the others or behind them
_LEAST_SLOTS = 3
_USED = 0.25  # of an image's area is cut into samples in each of its stays
_TAG = np.dtype(np.int64)


class Rotation:
    """A ring of equal slots in a shared file. Every rank must build it at the same point.

    The file starts with a tag for each slot: 0 while it is empty, -1 while it is being written,
    and then its image's index plus 1.
    """

    def __init__(self, sizes_wh: np.ndarray, channels: int, limit: float, crop: int) -> None:
        self._shapes = np.column_stack([sizes_wh[:, ::-1], np.full(len(sizes_wh), channels)])
        self._slot_bytes = int(self._shapes.prod(1).max())
        each = self._slot_bytes + _TAG.itemsize
        slots = min(int(limit // each), len(sizes_wh), int(_MOST_IN_POOL / (1 - _SPARE)) + 1)
        self._file = shared_file(slots * each)
        self._slots = self._file.size // each
        self._order = np.random.default_rng(0).permutation(len(sizes_wh))
        self._places = np.argsort(self._order)
        self._samples_a_turn = max(int(_USED * sizes_wh.prod(1).mean() / crop**2), 1)
        self.pool_size = int(self._slots * (1 - _SPARE))
        self.stay = self.pool_size * self._samples_a_turn  # in samples

    @staticmethod
    def fits(sizes_wh: np.ndarray, channels: int, limit: float) -> bool:
        return limit >= _LEAST_SLOTS * (channels * sizes_wh.prod(1).max() + _TAG.itemsize)

    def pool(self, position: int) -> np.ndarray:
        """The images for the sample at this position in the run, the oldest first."""
        turns = position // self._samples_a_turn + np.arange(self.pool_size)
        return self._order[turns % len(self._order)]

    def _slot(self, index: int, position: int) -> int:
        first = position // self._samples_a_turn
        return (first + (self._places[index] - first) % len(self._order)) % self._slots

    def use(
        self,
        index: int,
        position: int,
        load: Callable[[int], np.ndarray],
        draw: Callable[[np.ndarray], None],
    ) -> None:
        """Call `draw` with a pool's image, and again if another worker replaced it meanwhile."""
        slot = self._slot(index, position)
        start = self._slots * _TAG.itemsize + slot * self._slot_bytes
        if self._tag(slot) == index + 1:
            shape = self._shapes[index]
            draw(self._file.read(start, start + shape.prod()).reshape(shape))
            if self._tag(slot) == index + 1:
                return
        image = load(index)
        draw(image)
        if self._tag(slot) not in (-1, index + 1):
            with suppress(OSError):  # on a full disk, the image is decoded again next time
                self._set_tag(slot, -1)
                if self._file.write(start, image.data) == image.nbytes:
                    self._set_tag(slot, index + 1)

    def _tag(self, slot: int) -> int:
        return int(self._file.read(slot * _TAG.itemsize, (slot + 1) * _TAG.itemsize).view(_TAG)[0])

    def _set_tag(self, slot: int, tag: int) -> None:
        self._file.write(slot * _TAG.itemsize, _TAG.type(tag).tobytes())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
