"""What a run keeps, changes and refuses when it goes on from a checkpoint."""

import json
import lzma
import shutil
import signal
from types import SimpleNamespace

import pytest
import torch
from mmengine import Config
from mmengine.hooks import IterTimerHook

from mmdet_smallobj import UserError
from mmdet_smallobj.api.train import train
from mmdet_smallobj.data.dataset import DetectionDataset
from mmdet_smallobj.data.scenes import write_split
from mmdet_smallobj.engine import jobs, loop, parts
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.errors import Interrupted
from tests.helpers import REPO

SMALL = {"width": 0.125, "input_size": 96, "train_dataloader.batch_size": 2, "epochs": 1}
RATE = "optim_wrapper.optimizer.lr"


@pytest.fixture
def data(tmp_path):
    write_split(tmp_path / "data/train", 8, 0, size=96)
    write_split(tmp_path / "data/val", 2, 1, size=96)
    return tmp_path / "data"


@pytest.fixture
def run(data, tmp_path):
    def call(folder="run", config="demo", settings=None, data=data, **options):
        settings = SMALL | (settings or {})
        return train(config, data, work_dir=tmp_path / folder, cfg_options=settings, **options)

    return call


@pytest.fixture
def after_step(monkeypatch):
    def install(action):
        monkeypatch.setattr(
            IterTimerHook, "after_train_iter", lambda self, runner, **unused: action(runner)
        )

    return install


def weights(path):
    return torch.load(path)["state_dict"]


def test_a_crash_within_an_epoch_loses_minutes_and_loads_no_batch_again(
    run, after_step, tmp_path, monkeypatch
):
    now, loaded, prepare = [0], [], DetectionDataset.prepare_data

    def a_minute_passes(runner):
        now[0] += 60
        if runner.iter == 3:
            raise MemoryError

    def counted(self, index):
        loaded.append(self.split)
        return prepare(self, index)

    run("whole")
    monkeypatch.setattr(loop, "time", SimpleNamespace(time=lambda: now[0]))
    after_step(a_minute_passes)
    with pytest.raises(MemoryError):
        run()
    assert torch.load(tmp_path / "run/interrupted.pth")["meta"]["batch"] == 3
    after_step(lambda runner: None)
    monkeypatch.setattr(DetectionDataset, "prepare_data", counted)
    run(resume=True)
    assert loaded.count("train") == 2
    whole, rest = (weights(tmp_path / name / "epoch_1.pth") for name in ("whole", "run"))
    torch.testing.assert_close(rest, whole, atol=0, rtol=0)


def test_another_runs_best_weights_are_neither_replaced_nor_adopted(run, trained, tmp_path):
    (tmp_path / "run").mkdir()
    shutil.copy(trained / "best.pth", tmp_path / "run")
    with pytest.raises(UserError, match=r"already holds a run, and .* is not from it"):
        run(resume=trained / "epoch_11.pth")
    assert (tmp_path / "run/best.pth").read_bytes() == (trained / "best.pth").read_bytes()


@pytest.mark.parametrize("has_digest", [True, False])
def test_a_best_score_counts_only_on_its_own_data(has_digest, run, data, tmp_path):
    best = run().best
    content = torch.load(best)
    content["meta"]["score"] = 99
    if not has_digest:
        del content["meta"]["validation"]
    torch.save(content, best)
    if has_digest:
        data = data.rename(tmp_path / "moved")
    run(data=data, resume=True)
    assert torch.load(best)["meta"]["score"] == 99

    other = shutil.copytree(data, tmp_path / "other")
    next(other.glob("val/annotations/*")).write_text("1,1,9,9,1,4,0,0\n")
    done = run(data=other, resume=True)
    assert torch.load(best)["meta"]["score"] == done.metrics["visdrone/AP"]
    assert torch.load(tmp_path / "run/earlier_data/best.pth")["meta"]["score"] == 99


@pytest.mark.parametrize("scheduler", [None, [{"type": "ConstantLR", "factor": 0.5, "end": 99}]])
def test_a_rate_given_on_resuming_applies_from_then_on(scheduler, run, after_step, tmp_path):
    def configure(rate):
        (tmp_path / "mine.py").write_text(
            f'_base_ = "mmdet_smallobj::demo.py"\nparam_scheduler = {scheduler}\n'
            f"optim_wrapper = dict(optimizer=dict(lr={rate}))\n"
            "default_hooks = dict(param_scheduler=dict(warmup=0, final_factor=1))"
        )

    def next_rate(**settings):
        with pytest.raises(KeyboardInterrupt):
            run(config=tmp_path / "mine.py", settings=settings | {"epochs": 9}, resume=True)
        return rates.pop() / (0.5 if scheduler else 1)

    def stop(runner):
        rates.append(runner.optim_wrapper.optimizer.param_groups[0]["lr"])
        signal.raise_signal(signal.SIGINT)

    rates = []
    after_step(stop)
    configure(0.008)
    assert next_rate() == pytest.approx(0.008)
    configure(0.004)
    assert next_rate() == pytest.approx(0.004)
    assert next_rate(**{RATE: 0.001}) == pytest.approx(0.001)
    assert next_rate() == pytest.approx(0.001)


def test_a_finished_run_says_so_and_what_to_do(run, capsys):
    run()
    with pytest.raises(UserError, match=r"has finished.*--load-from"):
        run(resume=True, time="10m")
    run(resume=True)
    assert "nothing was trained. To train for longer" in capsys.readouterr().out


def test_a_run_of_format_1_resumes_on_its_own_parts(tmp_path):
    """Release 0.2.0 wrote the file after step 5 of 8. Its numbers are rounded to keep it small."""
    write_split(tmp_path / "data/train", 20, 0, size=96)
    stored = (REPO / "tests/stored/version1_interrupted.pth.xz").read_bytes()
    (tmp_path / "run").mkdir()
    (tmp_path / "run/interrupted.pth").write_bytes(lzma.decompress(stored))
    settings = SMALL | {"data": str(tmp_path / "data"), "work_dir": str(tmp_path / "run")}
    settings |= {"epochs": 2, "train_dataloader.batch_size": 4, "width": 0.0625}
    cfg = read_config("aerial_n", settings | {"train_dataloader.sampler.repeats": 1})
    runner = jobs.train(cfg, resume="auto")
    assert (runner.iter, len(runner.message_hub.get_scalar("train/loss").data[0])) == (8, 3)
    dataset = runner.val_dataloader.dataset
    held = [dataset.get_data_info(index)["img_path"][-6:-4] for index in range(len(dataset))]
    assert held == ["03", "05", "07", "16"]  # those that 0.2.0 held out
    states = runner.optim_wrapper.optimizer.state.values()
    assert {int(state["step"]) for state in states if "exp_avg_sq" in state} == {8}


def splits(train, val, test):
    stages = {"train": train, "val": val, "test": test}
    return Config({f"{k}_dataloader": {"dataset": {"split": v}} for k, v in stages.items()})


@pytest.mark.parametrize(
    "trained_on, today, followed",
    [
        ("a:kept-by-name", "a:kept a:held-out b", "a:kept-by-name a:held-out-by-name b"),
        ("a", "a:kept a:held-out b", "a b b"),
        ("a:kept", "a b b", "a b b"),
        ("c", "a:kept a:held-out b", "a:kept a:held-out b"),
    ],
)
def test_a_resumed_run_is_not_validated_on_what_it_trained_on(trained_on, today, followed):
    cfg = splits(*today.split())
    parts.follow_in_training(cfg, trained_on)
    assert cfg.to_dict() == splits(*followed.split()).to_dict()


def test_a_run_that_trained_on_everything_needs_a_validation_split():
    with pytest.raises(UserError, match="--val-split"):
        parts.follow_in_training(splits("a:kept", "a:held-out", "a:held-out"), "a")


def test_a_stock_config_stops_and_resumes_as_ours_do(data, after_step, tmp_path):
    (tmp_path / "stock.py").write_text(
        '_base_ = "mmyolo::yolov5/yolov5_n-v61_syncbn_fast_8xb16-300e_coco.py"\n'
        "train_dataloader = dict(dataset=dict(pipeline=[dict(type='LoadImageFromFile'),"
        "dict(type='LoadAnnotations'), dict(type='mmdet.RandomFlip', prob=0.5),"
        "dict(type='mmdet.PackDetInputs')]))"
    )

    def train(folder):
        place = {"data": str(data), "work_dir": str(tmp_path / folder), "epochs": 2}
        settings = SMALL | place | {"train_cfg.val_interval": 1}
        jobs.train(read_config(tmp_path / "stock.py", settings), resume="auto")

    train("whole")
    after_step(lambda runner: runner.iter == 5 and signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Interrupted):
        train("run")
    train("run")
    whole, rest = (weights(tmp_path / name / "epoch_2.pth") for name in ("whole", "run"))
    torch.testing.assert_close(rest, whole, atol=0, rtol=0)
    assert sorted(path.name for path in tmp_path.glob("run/*.pth")) == ["best.pth", "epoch_2.pth"]
    assert "visdrone/AP" in json.loads((tmp_path / "run/metrics.json").read_text())
