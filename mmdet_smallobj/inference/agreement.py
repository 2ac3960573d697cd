"""How far two forms of one network are apart."""

import cv2
import numpy as np

from ..core.description import Description
from ..core.framing import Network, Stretch


def probes(description: Description) -> list[np.ndarray]:
    """Smooth noise, in two shapes where the model takes any. The first is no special case."""
    shapes = [(2, 352, 416), (1, 96, 608)]
    if isinstance(framing := description.framing, Stretch):
        shapes = [(batch, framing.size, framing.size) for batch in (2, 1)]
    channels = description.bands.channels
    noise = np.random.default_rng(0).integers(256, size=(2, 48, 48, channels), dtype=np.uint8)
    return [np.stack([cv2.resize(x, (w, h)) for x in noise[:n]]) for n, h, w in shapes]


def differences(
    reference: Network, other: Network, images: np.ndarray, large: float = 100
) -> tuple[np.ndarray, np.ndarray]:
    """Each box's and each candidate's scores' greatest error. Both networks give every row.

    A box's is in pixels, after a box with a side above `large` has been shrunk to that.
    """
    boxes, scores = map(np.concatenate, reference(images))
    own_boxes, own_scores = map(np.concatenate, other(images))
    sides = np.abs(boxes[:, 2:] - boxes[:, :2]).max(1)
    box_errors = np.abs(own_boxes - boxes).max(1) / (sides / large).clip(1)
    return box_errors, np.abs(own_scores - scores).max(1)
