import pytest
import torch
from mmyolo.models import ExpMomentumEMA
from torch import nn

from mmdet_smallobj.engine.optimizer import FusedEMA


@pytest.mark.parametrize(
    "options", [{"update_buffers": True}, {"update_buffers": True, "interval": 2}, {}]
)
def test_the_average_is_mmyolos_to_the_last_bit(options):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    ours, stock = (kind(model, gamma=3, **options) for kind in (FusedEMA, ExpMomentumEMA))
    for _ in range(5):
        model(torch.randn(2, 3, 5, 5))
        with torch.no_grad():
            model[0].weight.normal_()
        ours.update_parameters(model)
        stock.update_parameters(model)
    assert not ours.module[0].weight.equal(model[0].weight)
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), atol=0, rtol=0)
