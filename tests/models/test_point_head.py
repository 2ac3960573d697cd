import torch
from mmengine import DefaultScope
from mmengine.registry import MODELS

from mmdet_smallobj.engine.config import read_config

SHAPES = [(16, 20), (8, 10), (4, 5)]


def loss_and_logits(points):
    config = read_config("aerial_n").model.bbox_head | {"type": "AerialPointHead"}
    with DefaultScope.overwrite_default_scope("mmyolo"):
        head = MODELS.build(config)
    logits = [torch.zeros(2, 10, *shape, requires_grad=True) for shape in SHAPES]
    offsets = [torch.zeros(2, 4, *shape) for shape in SHAPES]
    truth = torch.column_stack([points[:, :2], points[:, 2:] - 6, points[:, 2:] + 6])
    return head.loss_by_feat(logits, offsets, truth), logits


def test_scores_are_pulled_towards_the_highest_bell_of_their_class():
    points = torch.tensor([[0, 3, 1.0, 63], [1, 3, 30.5, 20], [1, 3, 36, 23], [1, 7, 33, 21]])
    losses, logits = loss_and_logits(points)
    losses["loss_cls"].backward()
    bells = []
    for level, stride in zip(logits, (4, 8, 16), strict=True):
        ys, xs = ((torch.arange(side) + 0.5) * stride for side in level.shape[2:])
        bells.append(torch.zeros_like(level))
        for image, label, x, y in points.tolist():
            own = bells[-1][int(image), int(label)]
            own.copy_(own.maximum((-((xs - x) ** 2 + (ys[:, None] - y) ** 2) / 18).exp()))
    total = sum(bell.sum() for bell in bells)
    for level, bell in zip(logits, bells, strict=True):
        assert torch.allclose(0.5 - level.grad * total, bell, atol=1e-3)


def test_a_batch_with_no_points_has_a_finite_loss():
    losses, _ = loss_and_logits(torch.zeros(0, 4))
    assert losses["loss_bbox"] == 0 and losses["loss_cls"].isfinite()
