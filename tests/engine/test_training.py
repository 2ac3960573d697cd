import json
import resource
import shutil
from types import SimpleNamespace

import pytest
import torch
from mmengine import DefaultScope
from mmengine.registry import MODELS

from mmdet_smallobj import UserError
from mmdet_smallobj.engine import checkpoint, jobs, loop
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.engine.optimizer import KernelDecayConstructor
from mmdet_smallobj.engine.schedule import ProgressScheduleHook
from mmdet_smallobj.models import CSMA, RFPN
from tests.helpers import TINY

FULL = "yolov5s_rfpn_cem_csma_visdrone"


@pytest.fixture
def config(scenes, tmp_path):
    def make(folder="run", name=FULL, **settings):
        place = {"data": str(scenes), "work_dir": str(tmp_path / folder)}
        return read_config(name, TINY | place | {"train_dataloader.dataset.indices": 16} | settings)

    return make


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only in training steps, ten seconds each. It records their rates."""
    now, rates = [1000.0], []

    def tick(self, runner, batch_idx, data_batch=None, outputs=None):
        now[0] += 10
        rates.append(runner.optim_wrapper.optimizer.param_groups[0]["lr"])

    monkeypatch.setattr(loop, "time", SimpleNamespace(time=lambda: now[0]))
    monkeypatch.setattr(ProgressScheduleHook, "after_train_iter", tick)
    return SimpleNamespace(now=now, rates=rates)


def test_resuming_gives_the_same_run(config, tmp_path):
    jobs.train(config("whole", epochs=4, **{"randomness.seed": 5}))
    jobs.train(config("rest", epochs=4), resume=str(tmp_path / "whole/epoch_2.pth"))
    assert len(list(tmp_path.glob("*/*/vis_data/scalars.json"))) == 2
    log = next(tmp_path.glob("rest/*/*.log")).read_text()
    assert log.count("WARNING") == log.count("random seed in the checkpoint") == 1
    whole, rest = (torch.load(tmp_path / run / "epoch_4.pth") for run in ("whole", "rest"))
    for part in ("state_dict", "ema_state_dict"):
        torch.testing.assert_close(rest[part], whole[part], atol=0, rtol=0)
    torch.testing.assert_close(rest["optimizer"]["state"], whole["optimizer"]["state"])


def test_a_time_limit_holds_the_whole_schedule_and_resumes(config, clock, tmp_path):
    """Start-up takes 20 of the 70 seconds, which leaves five steps: two epochs and a half."""
    runner = jobs.train(config(epochs=1), time_limit=70, started=980)
    assert (runner.iter, runner.epoch) == (5, 3)
    assert clock.rates == pytest.approx([0, 0.0090546, 0.00658, 0.00352, 0.0010454], abs=1e-6)
    assert torch.load(tmp_path / "run/epoch_3.pth")["loop"] == {"progress": 1, "time_limit": 70}
    assert torch.load(tmp_path / "run/best.pth")["meta"]["iter"] == 5
    assert "visdrone/AP" in json.loads((tmp_path / "run/metrics.json").read_text())

    (tmp_path / "run/best.pth").unlink()  # as if it was killed in the last evaluation
    assert jobs.train(config(), resume="auto", started=clock.now[0]).iter == 5
    assert (tmp_path / "run/best.pth").exists()
    clock.rates.clear()
    jobs.train(config("on"), resume=str(tmp_path / "run/epoch_1.pth"), started=clock.now[0])
    assert len(clock.rates) == 5  # the 42 seconds that 40% of 70 leaves
    assert clock.rates[0] == pytest.approx(0.00658, abs=1e-6)


def test_a_time_limit_that_start_up_uses_is_an_error(config, clock):
    with pytest.raises(UserError, match="longer --time"):
        jobs.train(config(), time_limit=10, started=980)


def test_a_configs_own_scheduler_replaces_ours(config):
    steps = [{"type": "MultiStepLR", "milestones": [1], "gamma": 0.5, "end": 9}]
    jobs.train(config(epochs=1, param_scheduler=steps))
    runner = jobs.train(config(epochs=2, param_scheduler=steps), resume="auto")
    assert runner.message_hub.get_scalar("train/lr").current() == 0.005
    with pytest.raises(UserError, match="--time needs"):
        jobs.train(config("timed", param_scheduler=steps), time_limit=60)


def test_the_papers_schedules():
    def hook(name):
        settings = dict(read_config(name).default_hooks.param_scheduler)
        return ProgressScheduleHook(**{k: v for k, v in settings.items() if k != "type"})

    yolo, ssd = hook(FULL), hook("ssd300_r50_voc")
    assert [yolo.factor(p) for p in (0, 0.5, 1)] == pytest.approx([1, 0.505, 0.01])
    assert yolo.warmth(2.5 / 200, step=507) == pytest.approx(0.5)
    factors = [ssd.factor(epoch / 250) for epoch in (149.9, 150, 199.9, 200)]
    assert factors == pytest.approx([1, 0.1, 0.1, 0.01])
    assert [ssd.warmth(epoch / 250, step=517 * epoch) for epoch in (0, 1, 2)] == [0, 0.5, 1]


@pytest.mark.parametrize("name", [FULL, "aerial_n"])
def test_an_average_of_the_last_step_alone_is_the_weights(config, tmp_path, name):
    ema = {"type": "EMAHook", "ema_type": "ExpMomentumEMA", "update_buffers": True}
    settings = {"custom_hooks": [ema | {"momentum": 1 - 1e-9}], "epochs": 1}
    jobs.train(config(name=name, **settings, **{"train_dataloader.sampler.repeats": 1}))
    saved = torch.load(tmp_path / "run/epoch_1.pth")
    for key, value in saved["state_dict"].items():
        if value.is_floating_point():
            torch.testing.assert_close(value, saved["ema_state_dict"][f"module.{key}"])


def test_only_kernels_decay():
    model = torch.nn.ModuleList([RFPN([32, 64, 128]), CSMA(128)])
    wrapper = KernelDecayConstructor({"optimizer": {"type": "SGD", "weight_decay": 0.1}})(model)
    decayed = {p for g in wrapper.optimizer.param_groups if g["weight_decay"] for p in g["params"]}
    assert decayed == {m.weight for m in model.modules() if isinstance(m, torch.nn.Conv2d)}


def test_another_run_is_not_overwritten(config, trained, tmp_path):
    shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(UserError, match="already holds a run"):
        jobs.train(config())
    jobs.test(config(name="demo", load_from=str(trained / "best.pth")))
    assert (tmp_path / "run/demo.py").read_text() == (trained / "demo.py").read_text()
    with pytest.raises(UserError, match="weights only"):
        jobs.train(config("other"), resume=str(trained / "best.pth"))


def test_a_diverged_model_is_not_saved(config, tmp_path, monkeypatch):
    def diverge(self, runner, batch_idx, data_batch=None, outputs=None):
        if runner.iter == 3:
            next(runner.model.parameters()).data.fill_(torch.nan)

    monkeypatch.setattr(ProgressScheduleHook, "after_train_iter", diverge)
    with pytest.raises(UserError, match="diverged"):
        jobs.train(config(epochs=3))
    assert [path.name for path in tmp_path.rglob("*.pth*")] == ["epoch_1.pth"]


def test_a_full_disk_leaves_the_old_file_and_says_so(tmp_path):
    checkpoint.save({"state_dict": {"w": torch.ones(1)}}, tmp_path / "best.pth")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"best\.pth was not written.*Free some space"):
            checkpoint.save({"state_dict": {"w": torch.zeros(99_999)}}, tmp_path / "best.pth")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoint.load(tmp_path / "best.pth")["state_dict"]["w"].item() == 1
    assert len(list(tmp_path.iterdir())) == 1


def build(name, **settings):
    with DefaultScope.overwrite_default_scope("mmyolo"):
        return MODELS.build(resolve(read_config(name, {"width": 0.125} | settings)).model).eval()


def test_stock_weights_keep_their_meaning_behind_csma():
    plugins = [{"cfg": {"type": "CSMA", "groups": 4}, "stages": (False, True, True, True)}]
    stock = build("yolov5s_visdrone")
    model = build("yolov5s_csma_visdrone", **{"model.backbone.plugins": plugins})
    weights, fresh = checkpoint.adapt_for_fine_tuning(model, stock.state_dict(), "stock")
    assert len(fresh) == 3 * 6
    model.load_state_dict(weights, strict=False)
    for name, parameter in model.named_parameters():
        if name.endswith("gate.bias"):
            parameter.data.fill_(50)  # open the gates, which leaves only the shuffle
    x = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(model.backbone(x), stock.backbone(x), atol=1e-9, rtol=1e-3)
    again, _ = checkpoint.adapt_for_fine_tuning(model, model.state_dict(), "ours")
    torch.testing.assert_close(again, dict(model.state_dict()))


def test_weights_of_another_width_are_an_error():
    wider = build("yolov5s_visdrone", width=0.25).state_dict()
    with pytest.raises(UserError, match="does not fit the config's backbone"):
        checkpoint.adapt_for_fine_tuning(build("yolov5s_visdrone"), wider, "wider")


def test_fine_tuning_on_other_classes_keeps_the_rest(config, trained, devkit):
    settings = {"data": str(devkit), "epochs": 1, "train_dataloader.dataset.indices": 2}
    settings |= {"load_from": str(trained / "best.pth"), "optim_wrapper.optimizer.lr": 0.0}
    model = jobs.train(config(**settings)).model
    saved = torch.load(trained / "best.pth")["state_dict"]
    assert model.neck.lateral5.conv.weight.equal(saved["neck.lateral5.conv.weight"])
    assert model.bbox_head.num_classes == 20
