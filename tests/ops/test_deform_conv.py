import pytest
import torch
import torch.nn.functional as F
import torchvision

from mmdet_smallobj.compat import mmcv_ops
from mmdet_smallobj.models.rfpn_csma import cem
from mmdet_smallobj.ops.deform_conv import deform_conv3x3, portable, with_mmcv
from tests.helpers import perturb

compiled = pytest.mark.skipif(not mmcv_ops.COMPILED, reason="needs a compiled mmcv")
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CASES = [(2, 20, 20, 3), (1, 12, 21, 6), (33, 5, 7, 1), (2, 20, 20, 24), (3, 1, 1, 3), (1, 2, 9, 1)]


def operands(B, H, W, spread, **options):
    x, weight = torch.randn(B, 8, H, W, **options), torch.randn(4, 8, 3, 3, **options) / 8
    return [t.requires_grad_() for t in (x, spread * torch.randn(B, 18, H, W, **options), weight)]


def assert_agree(first, second, tensors, dilation, tolerance):
    a, b = first(*tensors, dilation), second(*tensors, dilation)
    upstream = torch.randn_like(a)
    a, b = ((y, *torch.autograd.grad(y, tensors, upstream)) for y in (a, b))
    torch.testing.assert_close(a, b, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("B, H, W, dilation", CASES)
def test_matches_torchvision(B, H, W, dilation):
    def reference(x, offset, weight, d):
        return torchvision.ops.deform_conv2d(x, offset, weight, padding=d, dilation=d)

    assert_agree(portable, reference, operands(B, H, W, 2.0, dtype=torch.float64), dilation, 1e-9)


@compiled
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("spread", [0.0, 2.0], ids=["at the start", "trained"])
@pytest.mark.parametrize("B, H, W, dilation", CASES)
def test_matches_mmcv(B, H, W, dilation, spread, device):
    assert_agree(portable, with_mmcv, operands(B, H, W, spread, device=device), dilation, 5e-4)


@pytest.mark.parametrize("B, H, W, dilation", CASES)
def test_zero_offsets_give_a_dilated_convolution(B, H, W, dilation):
    x, offset, weight = operands(B, H, W, 0.0)
    expected = F.conv2d(x, weight, padding=dilation, dilation=dilation)
    torch.testing.assert_close(portable(x, offset, weight, dilation), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("width", [7, 20, 43, 150])
def test_slope_on_a_whole_pixel_is_the_one_to_its_right(width):
    x = torch.randn(1, 1, 1, width)
    offset = torch.zeros(1, 18, 1, width, requires_grad=True)
    portable(x, offset, torch.ones(1, 1, 3, 3), 1).sum().backward()
    torch.testing.assert_close(offset.grad[0, 9, 0], F.pad(x.flatten(), (0, 1)).diff())


@pytest.mark.parametrize("operator", [deform_conv3x3, pytest.param(with_mmcv, marks=compiled)])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_still_addresses_pixels_on_a_wide_map(operator, device, dtype):
    x, offset, weight = operands(1, 3, 600, 1.0, device=device)
    x, offset = x.to(dtype), offset.to(dtype)
    with torch.autocast(device, dtype):
        out = operator(x, offset, weight, 3)
    assert out.dtype == dtype
    expected = portable(x.float(), offset.float(), weight, 3)
    torch.testing.assert_close(out.float(), expected, atol=0.05, rtol=0)


def test_wrong_shapes_are_named():
    x, offset, weight = operands(1, 4, 4, 0.0)
    with pytest.raises(ValueError, match=r"\(1, 9, 4, 4\)"):
        deform_conv3x3(x, offset[:, :9], weight, 1)


@compiled
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("moved", [False, True], ids=["at the start", "trained"])
def test_cem_on_mmcv_is_cem_on_the_portable_form(moved, device, monkeypatch):
    """In float64, so that neither TF32 nor a tap that rounding moves past a pixel is blamed."""
    module = cem.CEM(64, 32).to(device, torch.float64)
    module.merge.bn.reset_parameters()  # or it would start by giving nothing
    if moved:
        perturb(module)
    x = torch.randn(2, 64, 20, 26, device=device, dtype=torch.float64, requires_grad=True)
    upstream, results = torch.randn_like(x[:, :32]), []
    for operator in (portable, with_mmcv):
        monkeypatch.setattr(cem, "deform_conv3x3", operator)
        y = module(x)
        results.append((y, *torch.autograd.grad(y, [x, *module.parameters()], upstream)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
