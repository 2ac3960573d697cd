"""`train` and `test` as a notebook calls them."""

import ctypes
import json
import multiprocessing
import os
import platform
import random
import resource
import shutil
import signal
import sys

import cv2
import mmengine.runner.checkpoint
import numpy as np
import pytest
import torch
from mmengine import Config, DefaultScope, MessageHub, MMLogger
from mmengine.hooks import IterTimerHook

from mmdet_smallobj import UserError
from mmdet_smallobj.api.test import test as evaluate
from mmdet_smallobj.api.train import train
from mmdet_smallobj.data.scenes import write_split
from mmdet_smallobj.engine import checkpoint
from mmdet_smallobj.formats.dataset import read_split
from tests import exports
from tests.helpers import REPO

EVERY_STEP = {"train_dataloader.batch_size": 2, "default_hooks.logger.interval": 1}
SMALL = {"width": 0.125, "input_size": 96, "epochs": 1, "cfg_options": EVERY_STEP}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_split(tmp_path / "data/train", 6, 0, size=96)
    write_split(tmp_path / "data/val", 2, 1, size=96)
    return tmp_path / "data"


def test_each_call_gets_its_own_folder_and_ctrl_c_can_be_resumed(data, tmp_path, monkeypatch):
    first = train("demo", data, **SMALL)
    before = first.best.read_bytes()
    assert first.best == tmp_path / "work_dirs/demo/best.pth"
    assert first.metrics == json.loads((first.work_dir / "metrics.json").read_text())

    splits = {name: read_split(data, name) for name in ("train", "val")}
    exports.coco(tmp_path / "other", splits, list("abcdefghij"))
    with pytest.raises(UserError, match="no such"):
        train("demo", "nowhere", **SMALL)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(IterTimerHook, "after_train_iter", lambda *a, **k: signal.raise_signal(2))
        train("demo", "other", **SMALL)
    second = train("demo", "other", resume=True, **SMALL)
    assert second.best == tmp_path / "work_dirs/demo-2/best.pth" and "coco/AP" in second.metrics
    assert checkpoint.class_names(checkpoint.load(second.best)) == tuple("abcdefghij")
    assert first.best.read_bytes() == before


def test_a_test_ignores_the_classes_that_training_did(data, tmp_path):
    exports.coco(tmp_path / "own", {"train": read_split(data, "train")}, list("abcdefghij"))
    run = train("demo", "own", ignore_classes=["d"], **SMALL)
    evaluate(run.best, "own", work_dir="tested")
    used = Config.fromfile(next(tmp_path.glob("tested/*/vis_data/config.py"))).test_dataloader
    assert (used.dataset.ignore_classes, used.dataset.split) == (["d"], "train:held-out")


def test_sigterm_reaches_the_hosts_handler_once_the_run_is_saved(data, tmp_path, monkeypatch):
    saved = []
    monkeypatch.setattr(IterTimerHook, "after_train_iter", lambda *a, **k: signal.raise_signal(15))
    earlier = signal.signal(signal.SIGTERM, lambda *a: saved.extend(tmp_path.glob("run/*.pth")))
    try:
        with pytest.raises(KeyboardInterrupt):
            train("demo", data, work_dir="run", **SMALL)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert saved == [tmp_path / "run/interrupted.pth"]


def host_state():
    return {
        "start method": multiprocessing.get_start_method(allow_none=True),
        "path": list(sys.path),
        "OpenCV": cv2.getNumThreads(),
        "environment": dict(os.environ),
        "files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "cudnn": (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "current": [kind.get_current_instance() for kind in (MMLogger, MessageHub)],
        "scope": DefaultScope.get_current_instance().scope_name,
        "loaders": dict(mmengine.runner.CheckpointLoader._schemes),
        "downloads": mmengine.runner.checkpoint.load_url,
        "random": (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        ),
    }


def test_the_process_is_left_as_it_was(data):
    settings = EVERY_STEP | {"randomness.deterministic": True, "env_cfg.resource_limit": 1 << 30}
    with DefaultScope.overwrite_default_scope("mmdet"):
        cv2.setNumThreads(3)
        multiprocessing.set_start_method(None, force=True)
        before = host_state()
        evaluate(train("demo", data, **SMALL | {"cfg_options": settings}).best, data)
        assert host_state() == before


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_large_blocks_go_back_to_the_system_afterwards(data):
    def resident_mib():
        with open("/proc/self/statm") as file:  # noqa: PTH123
            return int(file.read().split()[1]) * resource.getpagesize() >> 20

    train("demo", data, **SMALL)
    block = ctypes.create_string_buffer(b"x" * (100 << 20))
    full = resident_mib()
    del block
    assert resident_mib() < full - 90


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_gets_a_bar_and_the_log_every_line(terminal, data, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    folder = train("demo", data, **SMALL).work_dir
    shown = capsys.readouterr().out
    assert ("%|" in shown, "Epoch(train) [1][1/3]" in shown) == (terminal, not terminal)
    assert next(folder.glob("*/*.log")).read_text().count("Epoch(train)") == 3


def test_a_checkpoint_alone_is_read_once_and_scores_as_in_training(
    trained, scenes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    reads, load = [], torch.load
    monkeypatch.setattr(torch, "load", lambda *a, **k: reads.append(a[0]) or load(*a, **k))
    scores = evaluate(trained / "best.pth", scenes)
    assert scores == pytest.approx(json.loads((trained / "metrics.json").read_text()))
    assert reads == [trained / "best.pth"]
    assert evaluate(REPO / "tests/stored/version1.pth", scenes).keys() == scores.keys()
    assert len(list(tmp_path.glob("work_dirs/test/*/report.html"))) == 2


def test_a_report_leaves_another_runs_files_alone(trained, scenes, tmp_path):
    other = shutil.copytree(trained, tmp_path / "other")
    (other / "metrics.json").write_text("{}")
    evaluate(trained / "best.pth", scenes, work_dir=other)
    assert (other / "metrics.json").read_text() == "{}" and not (other / "report.html").exists()
    assert len(list(other.glob("*/report.html"))) == 1


def test_a_checkpoint_chooses_neither_code_nor_a_source_of_files(trained, scenes, tmp_path):
    content = torch.load(trained / "best.pth")
    stored = content["inference"]
    stored["model"]["backbone"]["init_cfg"] = {"type": "Pretrained", "checkpoint": "absent.pth"}
    stored["pipeline"][0] = {"type": "LoadImageFromFile", "backend_args": {"backend": "absent"}}
    stored["custom_imports"] = {"imports": ["absent"]}
    torch.save(content, tmp_path / "a.pth")
    assert evaluate(tmp_path / "a.pth", scenes, work_dir=tmp_path)["visdrone/AP50"] > 15
    stored["pipeline"][0] = {"type": "os.mkdir", "path": str(tmp_path / "ran")}
    torch.save(content, tmp_path / "a.pth")
    with pytest.raises(UserError, match="may not build"):
        evaluate(tmp_path / "a.pth", scenes, work_dir=tmp_path)
