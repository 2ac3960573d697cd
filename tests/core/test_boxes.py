import numpy as np
import pytest
import torch
import torchvision

from mmdet_smallobj.core.boxes import area, overlaps
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.selection import suppress


def scattered(rng, count, side):
    corners = rng.uniform(0, side, (count, 2))
    return np.hstack([corners, corners + np.exp(rng.uniform(1, 5, (count, 2)))])


@pytest.mark.parametrize("counts", [(0, 5), (5, 0), (30, 40), (1500, 900), (2, 200_000)])
def test_overlaps_are_those_of_all_pairs(counts):
    rng = np.random.default_rng(0)
    first, second = (scattered(rng, count, 900) for count in counts)
    i, j, shared = overlaps(first, second)
    ious = np.zeros(counts)
    np.add.at(ious, (i, j), shared / (area(first)[i] + area(second)[j] - shared))
    expected = torchvision.ops.box_iou(torch.from_numpy(first), torch.from_numpy(second))
    np.testing.assert_allclose(ious, expected, atol=1e-12)


def test_nms_of_many_boxes_is_torchvisions():
    rng = np.random.default_rng(0)
    found = Detections(scattered(rng, 5000, 1500), rng.random(5000), np.zeros(5000, int))
    kept = torchvision.ops.nms(torch.from_numpy(found.boxes), torch.from_numpy(found.scores), 0.2)
    assert len(kept) < 4500 and (suppress(found, 0.2).boxes == found.boxes[kept]).all()
