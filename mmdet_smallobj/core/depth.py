"""Brings pixels of more than 8 bits to the bytes that a network takes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_SAMPLES = 2**20
_ROWS_AT_ONCE = 64  # so that no whole copy is ever held in floats
_PERCENTILES = (0.02, 99.98)  # beyond these are dead and hot pixels, but seldom whole objects
_WELL_USED = 0.25  # of a sensor's range


@dataclass(frozen=True)
class Scaling:
    """For pixels of `dtype`: the values that become 0 and 255, in each band or in all alike."""

    dtype: str
    lows: tuple[float, ...]
    highs: tuple[float, ...]

    @classmethod
    def suiting(cls, samples: np.ndarray, each_band: bool = False) -> Self:
        """From (N, bands) valid pixels.

        Pixels that make use of a usual range, such as 12 bits or 0 to 1, keep their brightness.
        Others, such as a thermal camera's, are stretched from the darkest to the brightest.
        """
        groups = samples.T if each_band else [samples]
        lows, highs = zip(*map(_range_for, groups), strict=True)
        return cls(samples.dtype.name, lows, highs)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(H, W, bands) to bytes."""
        if values.dtype == np.uint16:
            tables = np.broadcast_to(self._tables, (values.shape[2], 2**16))
            return np.dstack([table[values[..., band]] for band, table in enumerate(tables)])
        starts = range(0, len(values), _ROWS_AT_ONCE)
        return np.concatenate([self._scaled(values[y : y + _ROWS_AT_ONCE]) for y in starts])

    @cached_property
    def _tables(self) -> np.ndarray:
        return np.ascontiguousarray(self._scaled(np.arange(2**16)[:, None]).T)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        lows, highs = np.array(self.lows), np.array(self.highs)
        above_low = np.nan_to_num(values.astype(float)).clip(lows, highs) - lows
        return np.rint(above_low * (255 / (highs - lows))).astype(np.uint8)


def sample_of(values: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """About a million evenly spread pixels of (H, W, bands), as (N, bands), less invalid ones."""
    step = max(math.isqrt(values.shape[0] * values.shape[1] // _SAMPLES), 1)
    spread = values[::step, ::step]
    return spread.reshape(-1, values.shape[2]) if valid is None else spread[valid[::step, ::step]]


def extent(samples: np.ndarray) -> tuple[float, float]:
    """The darkest and the brightest, without outliers."""
    # Files mark missing data with these, and often do not say so.
    limits = np.finfo(samples.dtype) if samples.dtype.kind == "f" else np.iinfo(samples.dtype)
    is_usual = (samples > limits.min) & (samples < limits.max) & (samples != 0) & (samples != -9999)
    if not is_usual.any():
        return 0, 0
    low, high = np.percentile(samples[is_usual], _PERCENTILES, method="nearest").tolist()
    return low, high


def _range_for(samples: np.ndarray) -> tuple[float, float]:
    low, high = extent(samples)
    if samples.dtype.kind == "f" and high <= 1:
        top = 1
    else:
        bits = math.ceil(max(high, 255)).bit_length()
        top = 2 ** (bits + bits % 2) - 1
    return (0, top) if low == high or (low >= 0 and high - low >= _WELL_USED * top) else (low, high)
