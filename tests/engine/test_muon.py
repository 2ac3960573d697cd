import copy

import pytest
import torch
from torch import nn

from mmdet_smallobj.engine.muon import ConvMuon, orthogonalise, orthogonalise_together


def step(optimiser, parameters, seed):
    torch.manual_seed(seed)
    for parameter in parameters:
        parameter.grad = torch.randn(parameter.numel()).view(parameter.shape)
    optimiser.step()


@pytest.mark.parametrize("shape", [(32, 8, 3, 3), (64, 16, 1, 1)])
def test_a_kernel_moves_as_under_torchs_muon(shape):
    kernel = nn.Parameter(torch.randn(shape).to(memory_format=torch.channels_last) / 10)
    matrix = nn.Parameter(kernel.detach().flatten(1).clone())
    start, settings = matrix.detach().clone(), {"lr": 0.02, "weight_decay": 0.5}
    ours = ConvMuon([kernel], **settings)
    theirs = torch.optim.Muon([matrix], momentum=0.9, adjust_lr_fn="match_rms_adamw", **settings)
    for seed in range(3):
        step(ours, [kernel], seed)
        step(theirs, [matrix], seed)
    assert (kernel.flatten(1) - matrix).norm() < 0.03 * (matrix - start).norm()  # its bfloat16


def test_padding_matrices_into_one_batch_changes_none(monkeypatch):
    monkeypatch.setattr("mmdet_smallobj.engine.muon.has_bfloat16", lambda device: False)
    shapes = [(2, 16, 48), (1, 40, 16), (3, 16, 16), (2, 32, 20)]
    batches = [torch.randn(shape) for shape in shapes]
    apart = [orthogonalise(batch) for batch in batches]
    torch.testing.assert_close(orthogonalise_together(batches), apart, atol=1e-4, rtol=0)


@pytest.mark.parametrize("rank", [512, 8])
def test_a_large_kernel_gets_the_same_iterations(rank, monkeypatch):
    """They act on each singular value alone. Rounding is worst where most of those are 0."""
    monkeypatch.setattr("mmdet_smallobj.engine.muon.has_bfloat16", lambda device: False)
    u, v = (torch.linalg.qr(torch.randn(n, rank)).Q for n in (512, 2048))
    values = torch.logspace(0, -3, rank)
    found = orthogonalise(((u * values) @ v.T)[None])[0]
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = (u * values) @ v.T
    assert (found - expected).norm() < 0.01 * expected.norm()


def test_the_rest_move_as_under_adamw_and_the_state_reloads():
    shapes = [(32,), (32, 1, 3, 3), (4, 32, 1, 1), (16, 16, 1, 1)]
    own = [nn.Parameter(torch.randn(shape)) for shape in shapes]
    other = copy.deepcopy(own)
    ours, theirs = ConvMuon(own, lr=0.01), torch.optim.AdamW(other, lr=0.01)
    for seed in range(3):
        step(ours, own, seed)
        step(theirs, other, seed)
    torch.testing.assert_close(own[:3], other[:3])

    twin = copy.deepcopy(own)
    resumed = ConvMuon(twin)
    resumed.load_state_dict(copy.deepcopy(ours.state_dict()))
    step(ours, own, 9)
    step(resumed, twin, 9)
    torch.testing.assert_close(own, twin, rtol=0, atol=0)
