"""Scores a run again on test sets that are drawn from the real one, the same for every run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.detections import Detections
from ..core.records import Record
from ..evaluation import protocols, summary
from ..evaluation.regions import drop_ignored
from ..formats.hold_out import groupings
from ..formats.layout import POINTS, Layout

SMALL_SUBSET = "small_subset/mAP"
_RESAMPLES = 200  # only their variance is used, and these give its root to within 5%
_FEWEST_GROUPS = 10


def independent_groups(records: Sequence[Record], layout: Layout) -> tuple[list[list[int]], str]:
    """The images in the largest groups that there are enough of, and what those groups are.

    The frames of one sequence are right or wrong together, so they count as one draw.
    """
    for unit, keys, _ in () if layout.benchmark else groupings(records):
        groups = defaultdict(list)
        for index, key in enumerate(keys):
            groups[key].append(index)
        if _FEWEST_GROUPS <= len(groups) < len(records):
            return list(groups.values()), unit
    return [[index] for index in range(len(records))], "single images"


def resample(
    records: Sequence[Record], results: Sequence[Detections], layout: Layout
) -> dict[str, Any] | None:
    """A result's `resampled` entry, or None for a single image and for points.

    A score of points depends on a distance and on thresholds, which result files do not hold.
    """
    if len(records) < 2 or layout.protocol == POINTS:
        return None
    groups, unit = independent_groups(records, layout)
    # Once here, and not again for each resample.
    records, results = zip(*map(drop_ignored, records, results), strict=True)
    records = [replace(record, regions=record.regions[:0]) for record in records]

    scores = defaultdict(list)
    for drawn in np.random.default_rng(0).integers(len(groups), size=(_RESAMPLES, len(groups))):
        images = [index for group in drawn for index in groups[group]]
        chosen = [records[i] for i in images], [results[i] for i in images]
        nested = protocols.score(layout.protocol, *chosen, layout.classes, with_coco=False)
        for place, (key, value) in enumerate(summary.flatten(layout.protocol, nested).items()):
            if place == 0 or key == SMALL_SUBSET:
                scores[key].append(round(value, 4))

    sizes = np.array([len(group) for group in groups])
    return {
        "unit": unit,
        "groups": len(groups),
        "effective_groups": float(sizes.sum() ** 2 / (sizes**2).sum()),
        # A draw that holds none of a score's objects lacks that score.
        "scores": {key: values for key, values in scores.items() if len(values) == _RESAMPLES},
    }
