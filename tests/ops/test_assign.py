import pytest
import torch
from mmdet.structures.bbox import bbox_overlaps

from mmdet_smallobj.ops.assign import assign_nearby, nearby_cells

SHAPES, STRIDES = [(8, 12), (4, 6)], (8, 16)
POINTS = torch.tensor(
    [
        [(x + 0.5) * s, (y + 0.5) * s, s]
        for (h, w), s in zip(SHAPES, STRIDES, strict=True)
        for y in range(h)
        for x in range(w)
    ]
)
SQUARES = torch.cat([POINTS[:, :2] - POINTS[:, 2:], POINTS[:, :2] + POINTS[:, 2:]], 1)


def assign(logits, boxes, truth):
    near = nearby_cells((truth[:, 2:4] + truth[:, 4:]) / 2, SHAPES, STRIDES)
    return assign_nearby(logits, boxes, truth, *near)


def by_loops(logits, boxes, truth):
    """Every object against every cell."""
    owners = {}
    for index, row in enumerate(truth):
        image, label, centre = int(row[0]), int(row[1]), (row[2:4] + row[4:]) / 2
        distances = (POINTS[:, :2] - centre).norm(dim=1) / POINTS[:, 2]
        ious = bbox_overlaps(boxes[image], row[None, 2:])[:, 0]
        fit = logits[image, :, label].sigmoid() ** 0.5 * ious**4
        near = (distances < 1.5).nonzero()[:, 0].tolist()
        best = sorted(near, key=lambda cell: (-fit[cell], distances[cell]))[:7]
        for cell in best:
            score = float(fit[cell] / fit[best].max() * ious[best].max())
            owners.setdefault(image * len(POINTS) + cell, []).append((-ious[cell], index, score))
    return {cell: min(bids)[1:] for cell, bids in owners.items()}


@pytest.mark.parametrize("seed", range(8))
def test_equals_the_dense_rule(seed):
    torch.manual_seed(seed)
    corners = torch.rand(30, 2) * torch.tensor([80, 48])
    truth = torch.cat([torch.randint(2, (30, 2)), corners, corners + 2 + 28 * torch.rand(30, 2)], 1)
    logits, boxes = torch.randn(2, len(POINTS), 2), SQUARES + 2 * torch.randn(2, len(POINTS), 4)
    cells, objects, scores = assign(logits, boxes, truth)
    expected = by_loops(logits, boxes, truth)
    assert sorted(cells.tolist()) == sorted(expected)
    assert objects.tolist() == [expected[cell][0] for cell in cells.tolist()]
    assert scores.tolist() == pytest.approx([expected[c][1] for c in cells.tolist()], abs=1e-4)


def test_an_object_that_holds_no_cells_centre_is_still_learnt():
    truth = torch.tensor([[0, 0, 16.5, 8.5, 18.5, 10.5]])
    cells, _, scores = assign(torch.zeros(1, len(POINTS), 1), SQUARES[None], truth)
    assert dict(zip(cells.tolist(), scores.tolist(), strict=True))[1 * 12 + 2] == 4 / 256


def test_no_objects():
    results = assign(torch.zeros(1, len(POINTS), 1), SQUARES[None], torch.zeros(0, 6))
    assert [len(result) for result in results] == [0, 0, 0]
