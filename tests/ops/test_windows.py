import pytest
import torch

from mmdet_smallobj.models import CEM, CSMA
from mmdet_smallobj.ops.windows import in_windows
from tests.helpers import perturb


@pytest.mark.parametrize(
    "row, expected",
    [
        ([1, 2, 3, 4, 5, 6], [6, 6, 6, 15, 15, 15]),
        ([1, 2, 3, 4], [6, 6, 6, 9]),  # the last window is 2, 3, 4
        ([1, 2], [4, 4]),  # 1, 1, 2
    ],
)
def test_each_cell_gets_its_windows_result(row, expected):
    def total(x):
        return x.sum(3, keepdim=True).expand_as(x)

    x = torch.tensor(row).expand(2, 1, 3, -1)
    assert in_windows(total, x, 3)[1, 0, 2].tolist() == expected
    assert in_windows(lambda y: total(y.mT).mT, x.mT, 3)[1, 0, :, 2].tolist() == expected


@pytest.mark.parametrize("build", [lambda **k: CEM(32, 16, **k), lambda **k: CSMA(32, 4, **k)])
def test_a_frame_of_crops_gives_what_the_crops_give(build):
    windowed, plain = perturb(build(window=4)).eval(), build().eval()
    plain.load_state_dict(windowed.state_dict())
    frame = torch.randn(2, 32, 8, 12) + torch.arange(12)
    crop = plain(frame[..., 4:, 8:].contiguous())
    torch.testing.assert_close(windowed(frame)[..., 4:, 8:], crop)
    assert not torch.allclose(plain(frame)[..., 4:, 8:], crop, atol=1e-3)
