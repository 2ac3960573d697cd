"""Result files speak of whole rasters, and a split may hold only some blocks of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.boxes import centres, overlap_ious
from ..core.detections import Detections
from ..core.headers import image_size_wh
from ..core.records import Record
from .blocks import image_name, near_each

_FITS = 0.5  # the least IoU at which any protocol matches


class Wholes:
    """The images that a split's records are on, as `records` of their own."""

    def __init__(self, blocks: Sequence[Record]) -> None:
        rows = defaultdict(list)
        for row, block in enumerate(blocks):
            rows[block.image if block.window else row].append(row)
        self._blocks, self._rows = blocks, list(rows.values())
        self.records = [_joined([blocks[row] for row in each]) for each in self._rows]

    def joined(self, results: Sequence[Detections]) -> list[Detections]:
        """From one for each block to one for each image."""
        pairs = zip(results, self._blocks, strict=True)
        moved = [replace(found, boxes=found.boxes + _corner(block)) for found, block in pairs]
        return [Detections.joined([moved[row] for row in rows]).best_first() for rows in self._rows]

    def shared_out(self, results: Sequence[Detections]) -> list[Detections]:
        """The reverse. What is in none of the blocks is left out."""
        shares: dict[int, Detections] = {}
        for rows, found in zip(self._rows, results, strict=True):
            blocks = [self._blocks[row] for row in rows]
            own = _by_block(found, blocks) if blocks[0].window else [found]
            shares.update(zip(rows, own, strict=True))
        return [shares[row] for row in range(len(self._blocks))]


def _corner(block: Record) -> np.ndarray:
    return np.tile((block.window or (0, 0))[:2], 2).astype(np.float32)


def _joined(blocks: list[Record]) -> Record:
    first = blocks[0]
    if first.window is None or first.image is None:
        return first
    return Record(
        image_name(first),
        first.image,
        image_size_wh(first.image),
        boxes=np.vstack([block.boxes + _corner(block) for block in blocks]),
        labels=np.concatenate([block.labels for block in blocks]),
        ignored=np.concatenate([block.ignored for block in blocks]),
    )


def _by_block(found: Detections, blocks: list[Record]) -> list[Detections]:
    """Each goes to the block whose label it fits best, or else to the one with its centre."""
    nearby = near_each([block.window or (0, 0, 0, 0) for block in blocks], found.boxes)
    home, claim, pieces = np.full(len(found), -1), np.zeros(len(found)), []
    for index, (block, rows) in enumerate(zip(blocks, nearby, strict=True)):
        boxes, size_wh = found.boxes[rows] - _corner(block), np.array(block.size_wh)
        piece, labels = boxes.clip(0, np.tile(size_wh, 2)), block.boxes[~block.ignored]
        pieces.append(replace(found[rows], boxes=piece))
        holds_centre = ((centres(boxes) >= 0) & (centres(boxes) < size_wh)).all(1)
        i, _, iou = overlap_ious(piece, labels)
        strength = np.where(holds_centre, _FITS / 2, 0)
        np.maximum.at(strength, i, iou * (iou >= _FITS))
        wins = strength > claim[rows]
        home[rows[wins]], claim[rows[wins]] = index, strength[wins]
    return [piece[home[nearby[index]] == index] for index, piece in enumerate(pieces)]
