"""Brings pixels of more than 8 bits to the bytes that a network takes."""

import math

import numpy as np

_SAMPLES = 2**20
_ROWS_AT_ONCE = 64  # so that no whole copy is ever held in 64 bits
_PERCENTILES = (0.02, 99.98)  # beyond these are dead and hot pixels, but seldom whole objects
_WELL_USED = 0.25  # of a sensor's range


def to_bytes(pixels: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """(H, W) or (H, W, bands) of any numbers. Only the (H, W) `valid` pixels set the scale.

    Pixels that make use of a usual range, such as 12 bits or 0 to 1, keep their brightness. Others,
    such as a thermal camera's, are stretched from the darkest to the brightest.
    """
    low, high = _extent(pixels, valid)
    if pixels.dtype.kind == "f" and high <= 1:
        top = 1
    else:
        bits = math.ceil(max(high, 255)).bit_length()
        top = 2 ** (bits + bits % 2) - 1
    if low == high or (low >= 0 and high - low >= _WELL_USED * top):
        low, high = 0, top

    def scaled(values: np.ndarray) -> np.ndarray:
        above_low = np.nan_to_num(values.astype(float)).clip(low, high) - low
        return np.rint(above_low * (255 / (high - low))).astype(np.uint8)

    convert = scaled(np.arange(2**16)).take if pixels.dtype == np.uint16 else scaled
    starts = range(0, len(pixels), _ROWS_AT_ONCE)
    return np.concatenate([convert(pixels[start : start + _ROWS_AT_ONCE]) for start in starts])


def _extent(pixels: np.ndarray, valid: np.ndarray | None) -> tuple[float, float]:
    step = max(math.isqrt(pixels.shape[0] * pixels.shape[1] // _SAMPLES), 1)
    values = pixels[::step, ::step]
    values = values.ravel() if valid is None else values[valid[::step, ::step]].ravel()
    # Files mark missing data with these, and often do not say so.
    limits = np.finfo(pixels.dtype) if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype)
    usual = values[
        (values > limits.min) & (values < limits.max) & (values != 0) & (values != -9999)
    ]
    if not len(usual):
        return 0, 0
    low, high = np.percentile(usual, _PERCENTILES, method="nearest").tolist()
    return low, high
