import pytest
import torch
from mmdet.models.task_modules import SSDAnchorGenerator
from torch.testing import assert_close

from benchmarks.literal_manet import literal_forward
from mmdet_smallobj import UserError
from mmdet_smallobj.models import MANetNeck, ResidualExtras
from mmdet_smallobj.models.manet.fusion import split_width
from mmdet_smallobj.models.manet.ssd import anchor_settings
from mmdet_smallobj.ops.attention import attend
from tests.helpers import perturb

WIDTHS = (24, 48, 32, 32, 16, 16)
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def levels(**options):
    sizes = (19, 10, 5, 3, 2, 1)
    return [torch.randn(2, c, s, s, **options) for c, s in zip(WIDTHS, sizes, strict=True)]


@pytest.mark.parametrize("variant", "abc")
def test_zero_alpha_gives_the_plain_features(variant):
    neck, inputs = MANetNeck(WIDTHS, variant), levels()
    repeats = [3 if variant == "b" and i < 4 else 1 for i in range(6)]
    expected = [x.repeat(1, n, 1, 1) for x, n in zip(inputs, repeats, strict=True)]
    assert_close(neck(inputs), expected, atol=0, rtol=0)
    assert neck.out_channels == [x.shape[1] for x in expected]


@pytest.mark.parametrize("variant", "abc")
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target_levels": [0, 1]},
        {"source_levels": [0]},
        {"reduction": 4},
        {"shared_map": False},
    ],
)
def test_matches_the_literal_equations(variant, layout, options):
    neck = perturb(MANetNeck(WIDTHS, variant, **options)).double()
    inputs = [x.to(memory_format=layout).requires_grad_() for x in levels(dtype=torch.float64)]
    ours, literal = neck(inputs), literal_forward(neck, inputs)
    assert_close(ours, literal)
    assert not all(a.shape == b.shape and a.equal(b) for a, b in zip(ours, inputs, strict=True))
    upstream, leaves = [torch.randn_like(y) for y in ours], [*inputs, *neck.parameters()]
    assert_close(*(torch.autograd.grad(y, leaves, upstream) for y in (ours, literal)))


def test_a_map_for_each_head_adds_two_pairs_of_f_and_g_to_a_level():
    with torch.device("meta"):
        neck = MANetNeck((512, 2048, 1024, 1024), shared_map=False)
    assert sum(p.numel() for p in neck.parameters()) == 44_284_940


def test_both_readings_of_table_4():
    assert MANetNeck(WIDTHS, target_levels=[0]).sources == {0: [1, 2, 3]}
    assert MANetNeck(WIDTHS, source_levels=[0]).sources == {1: [0], 2: [0], 3: [0]}


@pytest.mark.parametrize("options", [{"variant": "d"}, {"target_levels": [6]}])
def test_wrong_settings_are_named(options):
    with pytest.raises(UserError, match="MANetNeck"):
        MANetNeck(WIDTHS, **options)


def test_widths_split_in_eights_with_the_rest_to_finer_sources():
    assert split_width(256, 3) == [88, 88, 80]
    assert split_width(512, 3) == [176, 168, 168]
    assert split_width(2048, 3) == [688, 680, 680]
    assert split_width(100, 2) == [52, 48]
    assert split_width(16, 3) == [6, 5, 5]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("value_width", [64, 192])
def test_logits_beyond_half_precision_stay_right(device, dtype, value_width):
    q, k = (80 * torch.rand(1, 64, 6, 6, device=device).to(dtype) for _ in range(2))
    v = torch.randn(1, value_width, 6, 6, device=device).to(dtype)
    logits = q.double().flatten(2).mT @ k.double().flatten(2)
    assert logits.max() > torch.finfo(torch.float16).max
    with torch.autocast(device, dtype):
        out = attend(q.requires_grad_(), k, v)
    expected = v.double().flatten(2) @ logits.softmax(2).mT
    assert_close(out.double().flatten(2), expected, atol=0.05, rtol=0)
    assert torch.autograd.grad(out.sum(), q)[0].isfinite().all()


@pytest.mark.parametrize(
    "strides, top, sides, parameters",
    [((2, 2, 2, 1), 19, [10, 5, 3, 1], 8_931_328), ((2,) * 5, 32, [16, 8, 4, 2, 1], 12_149_760)],
)
def test_extras_train_on_one_image(strides, top, sides, parameters):
    extras = ResidualExtras([2048], [2048, *[1024] * len(strides)], strides)
    out = extras([torch.randn(1, 2048, top, top)])[1:]
    assert [y.shape[2] for y in out] == sides
    assert sum(p.numel() for p in extras.parameters()) == parameters
    out[-1].sum().backward()
    assert all(p.grad.any() and p.grad.isfinite().all() for p in extras.parameters())


@pytest.mark.parametrize("size, ratio_range", [(300, (0.2, 0.9)), (512, (0.15, 0.9))])
def test_anchors_are_mmdets_voc_anchors(size, ratio_range):
    ours = SSDAnchorGenerator(scale_major=False, **anchor_settings(size))
    stock = SSDAnchorGenerator(
        **{key: anchor_settings(size)[key] for key in ("strides", "ratios")},
        scale_major=False,
        input_size=size,
        basesize_ratio_range=ratio_range,
    )
    assert_close(ours.base_anchors, stock.base_anchors)


def test_anchors_scale_to_320():
    settings = anchor_settings(320)
    assert settings["strides"] == [8, 16, 32, 64, 107, 320]
    assert [*settings["min_sizes"], settings["max_sizes"][-1]] == [32, 64, 118, 172, 227, 281, 336]
    with pytest.raises(UserError, match="but got 640"):
        anchor_settings(640)


@pytest.mark.parametrize("shared_map", [True, False])
def test_keys_that_start_as_their_queries_fuse_each_position_with_its_own_values(shared_map):
    torch.manual_seed(0)
    x, source, shares = torch.randn(2, 128, 6, 6), torch.randn(2, 8, 6, 6), []
    for start_alike in (False, True):
        neck = MANetNeck([128, 8], "c", [0], [1], shared_map=shared_map, start_alike=start_alike)
        neck.init_weights()
        head = neck.levels["0"].heads[0]
        head.weight.data.fill_(1)
        gaps = neck([x, source])[0] - x - head([source], (6, 6))
        shares.append((gaps.abs().amax(1) < 0.05).float().mean())
    assert shares[0] < 0.1 and shares[1] > 0.9
