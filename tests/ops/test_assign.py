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
        steps = (centre / POINTS[:, 2:]).floor() - (POINTS[:, :2] / POINTS[:, 2:]).floor()
        cells = (steps.abs().amax(1) <= 1).nonzero()[:, 0]
        ious = bbox_overlaps(boxes[image, cells], row[None, 2:])[:, 0]
        distances = (POINTS[cells, :2] - centre).norm(dim=1) / POINTS[cells, 2]
        cost = -3 * (ious + 1e-7).log() - 0.5 * logits[image, cells, label].sigmoid().log()
        cost += 10 ** (distances - 2)
        for i in cost.argsort()[: max(int(sum(sorted(ious)[-10:])), 1)]:
            owners.setdefault(image * len(POINTS) + int(cells[i]), []).append((cost[i], index))
    return {cell: min(bids)[1] for cell, bids in owners.items()}


@pytest.mark.parametrize("seed", range(8))
def test_equals_the_dense_rule(seed):
    torch.manual_seed(seed)
    corners = torch.rand(30, 2) * torch.tensor([80, 48])
    truth = torch.cat([torch.randint(2, (30, 2)), corners, corners + 2 + 28 * torch.rand(30, 2)], 1)
    logits, boxes = torch.randn(2, len(POINTS), 2), SQUARES + 2 * torch.randn(2, len(POINTS), 4)
    cells, objects, ious = assign(logits, boxes, truth)
    assert dict(zip(cells.tolist(), objects.tolist(), strict=True)) == by_loops(
        logits, boxes, truth
    )
    expected = bbox_overlaps(boxes.flatten(0, 1)[cells], truth[objects, 2:], is_aligned=True)
    assert len(set(cells.tolist())) == len(cells) and torch.allclose(ious, expected)


def test_an_object_that_holds_no_cells_centre_gets_the_nearest():
    truth = torch.tensor([[0, 0, 16.5, 8.5, 18.5, 10.5]])
    cells, _, ious = assign(torch.zeros(1, len(POINTS), 1), SQUARES[None], truth)
    assert cells.tolist() == [1 * 12 + 2] and ious.tolist() == [4 / 256]


def test_no_objects():
    results = assign(torch.zeros(1, len(POINTS), 1), SQUARES[None], torch.zeros(0, 6))
    assert [len(result) for result in results] == [0, 0, 0]
