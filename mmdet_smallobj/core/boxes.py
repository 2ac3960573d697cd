"""The geometry of (N, 4) boxes, which are x1, y1, x2, y2 in pixels from the image's corner."""

import numpy as np

_MOST_COMPARED = 2**17  # pairs at once


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def to_xyxy(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def longest_side(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(1)


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of boxes that overlap: its row in `first`, its row in `second`, and their area.

    Time and memory follow the number of boxes and of such pairs, and not all pairs.
    """
    # Coordinates first: long contiguous rows are several times faster to compare.
    a, b = np.ascontiguousarray(first.T, float), np.ascontiguousarray(second.T, float)
    i, j = _touching(a, b)
    a, b = a.take(i, axis=1), b.take(j, axis=1)
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).prod(0)
    solid = shared > 0
    return i[solid], j[solid], shared[solid]


def overlap_ious(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    """`overlaps`, with each pair's IoU in place of its area."""
    i, j, shared = overlaps(first, second)
    return i, j, iou(shared, area(first.astype(float))[i], area(second.astype(float))[j])


def iou(shared: np.ndarray, first_area: np.ndarray, second_area: np.ndarray) -> np.ndarray:
    return shared / (first_area + second_area - shared)


def _touching(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (4, N) and (4, M). A large `a` is halved, and each half meets only the `b` near it."""
    if a.shape[1] * b.shape[1] <= _MOST_COMPARED or a.shape[1] == 1:
        near = (b[2, :, None] > a[0]) & (b[0, :, None] < a[2])
        near &= (b[3, :, None] > a[1]) & (b[1, :, None] < a[3])
        j, i = np.divmod(np.flatnonzero(near), max(a.shape[1], 1))
        return i, j
    centres = a[:2] + a[2:]
    order = np.argsort(centres[np.ptp(centres, axis=1).argmax()])
    firsts, seconds = [], []
    for rows in np.array_split(order, 2):
        half = a.take(rows, axis=1)
        lowest, highest = half[:2].min(1, keepdims=True), half[2:].max(1, keepdims=True)
        others = np.flatnonzero(((b[2:] > lowest) & (b[:2] < highest)).all(0))
        i, j = _touching(half, b.take(others, axis=1))
        firsts.append(rows[i])
        seconds.append(others[j])
    return np.concatenate(firsts), np.concatenate(seconds)
