import torch
from mmdet.models.losses import GIoULoss, QualityFocalLoss

from mmdet_smallobj.models.aerial.losses import DenseQualityFocalLoss, PairedGIoULoss


def assert_same_loss_and_gradient(ours, theirs, x):
    results = [(loss, torch.autograd.grad(loss, x)) for loss in (ours, theirs)]
    torch.testing.assert_close(*results, atol=1e-7, rtol=1e-6)


def test_quality_focal_loss_equals_mmdets():
    logits, labels = (3 * torch.randn(200, 3)).requires_grad_(), torch.randint(4, (200,))
    target = labels, torch.rand(200) * (labels < 3)
    ours, theirs = DenseQualityFocalLoss(loss_weight=2), QualityFocalLoss(loss_weight=2)
    total = torch.tensor(7.0)
    assert_same_loss_and_gradient(
        ours(logits, target, total), theirs(logits, target, avg_factor=total), logits
    )


def test_giou_loss_equals_mmdets_also_for_boxes_of_no_size_and_for_none():
    corners, sides = 20 * torch.rand(2, 50, 2), 15 * torch.rand(2, 50, 2)
    sides[:, :5] = 0
    boxes, truth = torch.cat([corners, corners + sides], 2)
    boxes, weight, total = boxes.clone().requires_grad_(), torch.rand(50), torch.tensor(7.0)
    for count in (50, 0):
        given = boxes[:count], truth[:count], weight[:count], total
        assert_same_loss_and_gradient(PairedGIoULoss()(*given), GIoULoss()(*given), boxes)
