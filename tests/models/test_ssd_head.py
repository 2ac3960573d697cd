import pytest
import torch
from mmdet.models import SSDHead
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData

from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.models.manet.ssd import anchor_settings

SIDES = (38, 19, 10, 5, 3, 1)


def objects(count):
    corners, sides = 250 * torch.rand(count, 2), 2 + 200 * torch.rand(count, 2) ** 3
    boxes = torch.cat([corners, (corners + sides).clamp(max=300)], 1)
    boxes[1:2] = boxes[:1][: count - 1]  # two objects that want the same anchors
    return InstanceData(bboxes=boxes, labels=torch.randint(20, (count,)))


@pytest.mark.parametrize(
    "counts, settings, side, at_once",
    [
        ((3, 0, 1, 40), {}, 300, True),
        ((1,), {}, 300, True),
        ((2, 9), {"neg_pos_ratio": 5000, "smoothl1_beta": 0.1}, 300, True),
        ((2, 9), {"assigner.pos_iou_thr": 0.3, "assigner.neg_iou_thr": 0.3}, 300, True),
        ((0, 0), {}, 300, False),
        ((2, 9), {}, 200, False),
        ((2, 9), {"assigner.neg_iou_thr": 0.3}, 300, False),
        ((2, 9), {"assigner.min_pos_iou": 0.3}, 300, False),
        ((2, 9), {"allowed_border": 0}, 300, False),
    ],
)
def test_losses_and_gradients_are_mmdets(counts, settings, side, at_once):
    settings = {f"model.train_cfg.{key}": value for key, value in settings.items()}
    model = read_config("ssd300_r50_voc", settings).model
    model.bbox_head.anchor_generator.update(anchor_settings(300))
    with DefaultScope.overwrite_default_scope("mmdet"):
        head = MODELS.build(dict(model.bbox_head, in_channels=[4] * 6, train_cfg=model.train_cfg))
    levels = [3 * torch.randn(len(counts), 4, n, n) for n in SIDES]
    batch = [objects(count) for count in counts]
    metas = [{"img_shape": (side, side), "pad_shape": (side, side)}] * len(counts)

    ours = head.loss_by_feat(*head(levels), batch, metas)
    assert isinstance(ours["loss_cls"], torch.Tensor) == at_once
    results = []
    for losses in (ours, SSDHead.loss_by_feat(head, *head(levels), batch, metas)):
        totals = [sum(x).sum() if isinstance(x, list) else x for x in losses.values()]
        results.append((totals, torch.autograd.grad(sum(totals), list(head.parameters()))))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
