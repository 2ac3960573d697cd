"""Notices labels that cover only a part of their raster, whose rest would be taught as empty."""

from collections.abc import Sequence

import numpy as np

from ..core.boxes import centres, longest_side
from ..core.records import Record
from ..errors import UserError
from .blocks import data_at

_GRID = 20
_SPACINGS = 4  # ground is far from the labels beyond this many times the wider gaps between them
_LEAST_REACH = 64
_LEAST_SHARE = 0.8


def check_coverage(records: Sequence[Record]) -> None:
    """Refuse if, taken together, much of these whole rasters' imagery is far from any label."""
    counts = np.array([_near_and_far(record) for record in records]).reshape(-1, 2)
    near, far = counts.sum(0)
    if near < _LEAST_SHARE * (near + far):
        others = " and the other rasters" * (len(records) > 1)
        barest = records[int(counts[:, 1].argmax())].image
        raise UserError(
            f"The labels cover only {near / (near + far):.0%} of {barest}{others}. If the rest is "
            "not labelled, draw polygons around what is, and save them beside the labels as "
            "aoi.gpkg or aoi.geojson. If the rest has no objects, add --aoi all."
        )


def _near_and_far(record: Record) -> tuple[int, int]:
    """How many spots of a grid are near a label, and how many are far and yet have imagery."""
    from scipy.spatial import KDTree  # slow to import

    assert record.image is not None and record.size_wh is not None
    labels = KDTree(np.unique(centres(record.boxes), axis=0))
    gap = np.percentile(labels.query(labels.data, [2])[0], 90) if labels.n > 1 else 0
    reach = max(_SPACINGS * gap, _LEAST_REACH, longest_side(record.boxes).max(initial=0))
    spots = (np.indices((_GRID, _GRID)).reshape(2, -1).T + 0.5) / _GRID * record.size_wh
    near = labels.query(spots)[0] <= reach
    return int(near.sum()), int(data_at(record.image, spots[~near]).sum())
