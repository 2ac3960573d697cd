"""The first paper's modules against their equations."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from mmengine import DefaultScope
from mmyolo.engine import YOLOv5OptimizerConstructor
from mmyolo.models import YOLOv5PAFPN
from torch.testing import assert_close

from mmdet_smallobj import UserError
from mmdet_smallobj.models import CEM, CEMPAFPN, CSMA, RFPN, SE, SGE, SK, MANetNeck
from mmdet_smallobj.models.rfpn_csma.rfpn import WeightedFusion
from tests.helpers import perturb

STOCK_NECK = {"in_channels": [32, 64, 128], "out_channels": [32, 64, 128]}


@pytest.fixture(autouse=True)
def scope():
    with DefaultScope.overwrite_default_scope("mmyolo"):
        yield


def pyramid():
    return [torch.randn(2, c, s, s + s // 2) for c, s in ((32, 16), (64, 8), (128, 4))]


def test_csma_follows_equations_4_to_6():
    module, x = perturb(CSMA(24, groups=4)), torch.randn(2, 24, 5, 7)
    gated = torch.empty_like(x)
    for channel in range(24):
        k, plane = channel % 3, x[:, channel]
        mean = plane.mean((1, 2), keepdim=True)
        if channel % 6 < 3:
            gate, s = module.channel_gate, mean
        else:
            deviation = (plane.var((1, 2), correction=0, keepdim=True) + 1e-5).sqrt()
            gate = module.spatial_gate
            s = (plane - mean) / deviation * module.norm.weight[k] + module.norm.bias[k]
        gated[:, channel] = torch.sigmoid(gate.weight[k] * s + gate.bias[k]) * plane
    assert_close(module(x), gated[:, [j * 12 + k for k in range(12) for j in range(2)]])


@pytest.mark.parametrize("size", [1, 3])
def test_csma_starts_as_a_scaled_shuffle(size):
    x = torch.randn(1, 8, size, size)
    assert_close(CSMA(8, groups=2)(x), 0.7310586 * x[:, [0, 4, 1, 5, 2, 6, 3, 7]])


def test_csma_names_a_width_that_does_not_divide():
    with pytest.raises(UserError, match="64 channels and groups=64"):
        CSMA(64)


def test_fusion_drops_negative_weights_and_normalises():
    fusion = WeightedFusion(3)
    fusion.weight.data = torch.tensor([1.0, -2.0, 3.0])
    out = fusion([torch.tensor([value]) for value in (10.0, 100.0, 2.0)])
    assert out.item() == pytest.approx(16 / 4.0001)


@pytest.mark.parametrize("node", ["separable", "c3"])
def test_rfpn_follows_its_graph(node):
    neck = perturb(RFPN([32, 64, 128], node=node, cem={"type": "CEM"})).eval()
    b3, b4, b5 = pyramid()

    def fuse(layers, *inputs):
        w = layers[0].weight.relu()
        return layers[1](sum(wi * x for wi, x in zip(w, inputs, strict=True)) / (w.sum() + 1e-4))

    def up(x):
        return x.repeat_interleave(2, 2).repeat_interleave(2, 3)

    l5 = neck.lateral5(b5) + neck.cem(b5)
    t4 = fuse(neck.top_down4, b4, up(l5))
    o3 = fuse(neck.out3, b3, up(neck.lateral4(t4)))
    o4 = fuse(neck.out4, b4, t4, neck.down3(o3))
    assert_close(neck([b3, b4, b5]), (o3, o4, fuse(neck.out5, l5, neck.down4(o4))))


@pytest.mark.parametrize("deformable", [True, False])
def test_cem_follows_its_definition(deformable):
    module, x = perturb(CEM(32, 16, deformable=deformable)), torch.randn(2, 32, 26, 9)
    ys = []
    for block, d in zip(module.blocks, (3, 6, 12, 18, 24), strict=True):
        z = F.silu(block.reduce.bn(F.conv2d(torch.cat([x, *ys], 1), block.reduce.conv.weight)))
        offset = torch.zeros(2, 18, 26, 9)
        if deformable:
            offset = F.conv2d(z, block.offset.weight, block.offset.bias, padding=d, dilation=d)
        y = torchvision.ops.deform_conv2d(z, offset, block.conv.weight, padding=d, dilation=d)
        ys.append(F.silu(block.bn(y)))
    expected = module.merge.bn(F.conv2d(torch.cat(ys, 1), module.merge.conv.weight))
    assert_close(module(x), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("neck_type, options", [(RFPN, {}), (CEMPAFPN, STOCK_NECK)])
def test_offsets_are_still_zero_after_init_weights(neck_type, options):
    neck = neck_type(cem={"type": "CEM"}, **options)
    neck.init_weights()
    offsets = [p for name, p in neck.named_parameters() if ".offset." in name]
    assert len(offsets) == 10 and not any(p.any() for p in offsets)


def test_cem_is_added_to_the_stock_necks_top_lateral():
    neck, stock = CEMPAFPN(cem={"type": "CEM"}, **STOCK_NECK), YOLOv5PAFPN(**STOCK_NECK)
    neck.init_weights()
    assert not stock.load_state_dict(neck.state_dict(), strict=False).missing_keys
    inputs = pyramid()
    assert_close(neck(inputs), stock(inputs), atol=0, rtol=0)  # it starts by adding nothing
    perturb(neck.reduce_layers[2].cem)
    lateral = stock.reduce_layers[2](inputs[2]) + neck.reduce_layers[2].cem(inputs[2])
    stock.reduce_layers[2] = torch.nn.Identity()
    assert_close(neck(inputs), stock([*inputs[:2], lateral]))


def test_se_follows_its_equation():
    module, x = SE(32), torch.randn(2, 32, 4, 5)
    hidden = module.conv1.conv(x.mean((2, 3), keepdim=True)).relu()
    assert hidden.shape[1] == 2
    assert_close(module(x), x * module.conv2.conv(hidden).sigmoid())


def test_sge_follows_its_equation():
    module, x = perturb(SGE(12, groups=3)), torch.randn(1, 12, 4, 5)
    for g, (group, out) in enumerate(zip(x[0].split(4), module(x)[0].split(4), strict=True)):
        c = torch.einsum("chw,c->hw", group, group.mean((1, 2)))
        c = (c - c.mean()) / (c.var(correction=0) + 1e-5).sqrt()
        assert_close(out, group * torch.sigmoid(module.gate.weight[g] * c + module.gate.bias[g]))


def test_sk_follows_its_equation():
    module, x = SK(64).eval(), torch.randn(2, 64, 6, 5)
    u3, u5 = (branch(x) for branch in module.branches)
    a, b = module.select((u3 + u5).mean((2, 3), keepdim=True)).exp().chunk(2, dim=1)
    assert_close(module(x), (a * u3 + b * u5) / (a + b))


@pytest.mark.parametrize("build", [lambda: CEM(128, 8), lambda: CSMA(128), lambda: SGE(128)])
def test_mixed_precision_stays_close(build):
    module, x = perturb(build()).eval(), torch.randn(3, 128, 5, 4).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        out = module(x)
    assert out.dtype == torch.bfloat16
    assert_close(out.float(), module(x.float()), atol=0.06, rtol=0.02)


def test_mmyolos_own_optimiser_finds_every_parameter():
    parts = [RFPN([32, 64, 128], cem={"type": "CEM"}), CSMA(128), SGE(64), SK(64), SE(64)]
    model = torch.nn.ModuleList([*parts, MANetNeck([24] * 4)])
    wrapper = YOLOv5OptimizerConstructor({"type": "OptimWrapper", "optimizer": {"type": "SGD"}})
    groups = wrapper(model).optimizer.param_groups
    assert {p for group in groups for p in group["params"]} == set(model.parameters())
