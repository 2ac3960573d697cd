"""Makes a validation split of ground that training never sees, in any raster."""

from collections import defaultdict
from collections.abc import Sequence

import shapely

from ..core.records import Record
from ..errors import UserError
from .blocks import SIDE, cut, without
from .ground import Footprints
from .hold_out import Parts, choose_groups, draw_of

_ENOUGH_PLACES = 15
_SIDES = (SIDE, SIDE // 2, SIDE // 4, SIDE // 8)
_FEWEST_PLACES = 4  # below this, even the smallest blocks are worth their many edges
_SAME_PLACE = 0.5  # of the smaller block's area
_LEAST_LEFT = 0.1  # of a kept block's area


def hold_out_ground(records: Sequence[Record]) -> Parts:
    """About a fifth of the places with objects, and of those with none."""
    for side in _SIDES:
        blocks = [block for record in records for block in _cut_to(record, side)]
        footprints = Footprints(blocks)
        places = _places(blocks, footprints)
        busy = {key: rows for key, rows in places.items() if _have_objects(blocks, rows)}
        if len(busy) >= (_ENOUGH_PLACES if side > _SIDES[-2] else _FEWEST_PLACES):
            break
    if len(busy) < 2:
        raise UserError(
            "All the labels lie in one spot, which cannot be both trained and validated on. "
            "Label more ground."
        )
    empty = {key: rows for key, rows in places.items() if key not in busy}
    held = choose_groups(busy, draw_of, blocks) or set(busy[min(busy, key=draw_of)])
    held |= choose_groups(empty, draw_of, blocks)
    unit = "blocks of ground" if any(block.window for block in blocks) else "whole places"
    return Parts(_kept(blocks, footprints, held), [blocks[row] for row in sorted(held)], unit)


def _cut_to(record: Record, side: int) -> list[Record]:
    return cut(record, side) if record.size_wh and max(record.size_wh) > side else [record]


def _have_objects(blocks: Sequence[Record], rows: list[int]) -> bool:
    return any(not blocks[row].ignored.all() for row in rows)


def _places(blocks: Sequence[Record], footprints: Footprints) -> dict[str, list[int]]:
    """The blocks that show the same ground, under the name of the first of them."""
    first = list(range(len(blocks)))
    for row, other, share in sorted(footprints.meeting(footprints)):
        if share >= _SAME_PLACE and row < other and first[row] == row and first[other] == other:
            first[other] = row
    places = defaultdict(list)
    for row, leader in enumerate(first):
        places[blocks[leader].name].append(row)
    return places


def _kept(blocks: Sequence[Record], footprints: Footprints, held: set[int]) -> list[Record]:
    """The other blocks, less the ground that they share with a held one of another raster."""
    rivals = defaultdict(list)
    for row, other, _ in footprints.meeting(footprints):
        if other in held and blocks[row].image != blocks[other].image:
            rivals[row].append(other)
    kept = []
    for row, block in enumerate(blocks):
        if row in held:
            continue
        if row not in rivals:
            kept.append(block)
            continue
        assert block.size_wh is not None
        frame = shapely.box(0, 0, *block.size_wh)
        taken = shapely.union_all(footprints.in_pixels_of(row, footprints.shapes[rivals[row]]))
        if frame.difference(taken).area >= _LEAST_LEFT * frame.area:
            kept.append(without(block, taken))
    return kept
