import pytest
import torch

from mmdet_smallobj.errors import UserError
from mmdet_smallobj.experiments.execute import _slots
from mmdet_smallobj.experiments.plan import Launch


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)


@pytest.mark.parametrize(
    "parallel, processes, expected",
    [(2, 1, ["4", "6"]), (5, 1, ["4", "6", "7", "4", "6"]), (2, 2, ["4,6", "4,6"])],
)
def test_runs_share_gpus_only_when_there_are_too_few(three_gpus, parallel, processes, expected):
    slots = _slots(Launch(parallel, processes))
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots] == expected


def test_the_processes_of_one_run_never_share(three_gpus):
    with pytest.raises(UserError, match="there are 3"):
        _slots(Launch(1, 4))
