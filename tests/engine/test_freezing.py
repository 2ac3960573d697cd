import signal

import pytest
import torch

from mmdet_smallobj import UserError
from mmdet_smallobj.engine import checkpoint, fit, fit_rules, jobs
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.engine.derived import with_data
from mmdet_smallobj.engine.freezing import FreezingHook
from mmdet_smallobj.engine.schedule import ProgressScheduleHook
from mmdet_smallobj.errors import Interrupted

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU freezes nothing")
TEN_STEPS = {
    "width": 0.125,
    "input_size": 64,
    "epochs": 10,
    "train_dataloader.batch_size": 4,
    "train_dataloader.dataset.indices": 4,
    "train_dataloader.sampler.repeats": 1,
    "val_dataloader.dataset.indices": 1,
    "train_cfg.val_interval": 5,
    "default_hooks.checkpoint.max_keep_ckpts": -1,
}


def weights(folder, step, part=""):
    saved = checkpoint.load(folder / f"epoch_{step}.pth")["state_dict"]
    return torch.cat([x.flatten().double() for key, x in saved.items() if key.startswith(part)])


def test_stages_stop_changing_in_turn_also_in_a_resumed_run(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(fit_rules, "FREEZE_AFTER", (0.15, 0.65))

    def train(name, **settings):
        places = {"data": str(scenes), "work_dir": str(tmp_path / name)}
        jobs.train(read_config("aerial_n", TEN_STEPS | places | settings), resume="auto")
        return tmp_path / name

    start = train("start", epochs=2)
    whole = train("whole", load_from=str(start / "best.pth"))
    for part, last in {"stem": 2, "stage1": 2, "stage2": 7, "stage3": 10}.items():
        before, at, end = (weights(whole, n, f"backbone.{part}") for n in (last - 1, last, 10))
        assert not before.equal(at) and at.equal(end)

    def stop(self, runner, **unused):
        if runner.iter == 3:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(ProgressScheduleHook, "after_train_iter", stop)
    with pytest.raises(Interrupted):
        train("parts", load_from=str(start / "best.pth"))
    assert weights(train("parts"), 10).equal(weights(whole, 10))


@pytest.mark.parametrize(
    "settings, expected",
    [
        ({"load_from": "a.pth"}, fit_rules.FREEZE_AFTER),
        ({}, None),
        ({"load_from": "a.pth", "launcher": "pytorch"}, None),
        ({"load_from": "a.pth", "freeze_after": ()}, ()),
        ({"load_from": "a.pth", "model.backbone.frozen_stages": 1}, None),
        ({"freeze_after": (0.5,)}, (0.5,)),
    ],
)
def test_only_fine_tuning_in_one_process_freezes_unasked(settings, expected, scenes):
    cfg = with_data(read_config("aerial_n", {"data": str(scenes), **settings}))
    fit.to_data(cfg)
    assert cfg.get("freeze_after") == expected


@pytest.mark.parametrize("after", [0.5, "0.5", ("a",), (0.5, 0.2), (10,), (-1,), (0.1,) * 5])
def test_other_values_are_refused(after):
    with pytest.raises(UserError, match="rising shares"):
        FreezingHook(after)
