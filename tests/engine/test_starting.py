"""How a job starts on machines unlike this one."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from mmengine import Config
from mmengine.hooks import IterTimerHook

from mmdet_smallobj import UserError
from mmdet_smallobj.cli import main
from mmdet_smallobj.compat import process_group
from mmdet_smallobj.engine import devices, jobs, precision
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.experiments.execute import _cause
from tests.helpers import TINY

SMALL = TINY | {
    "epochs": 1,
    "train_dataloader.dataset.indices": 8,
    "val_dataloader.dataset.indices": 1,
}
SMALL |= {"train_dataloader.sampler.repeats": 2}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Give it a card and a driver, under a torch that is built for CUDA 13."""

    def install(driver, capability):
        (tmp_path / "nvidia-smi").write_text(
            f'#!/bin/sh\ncase "$1" in *name) echo A card;; *version) echo {driver}.54.03;;\n'
            f"*) test {driver} -ge 510 && echo {capability};; esac"
        )
        (tmp_path / "nvidia-smi").chmod(0o755)
        major, minor = map(int, capability.split("."))
        answers = {
            "is_available": driver >= 580,
            "device_count": 1,
            "get_device_properties": SimpleNamespace(major=major, minor=minor),
            "get_arch_list": ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"],
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *unused, answer=answer: answer)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    return install


@pytest.mark.parametrize(
    "driver, capability, cure",
    [
        (550, "8.6", "pip install --force-reinstall torch==2.14.1 .*/whl/cu126"),
        (580, "7.0", "pip install --force-reinstall torch==2.14.1 .*/whl/cu126"),
        (570, "12.0", "Update NVIDIA's driver"),
        (470, "8.0", "Update NVIDIA's driver"),
    ],
)
def test_a_gpu_that_torch_cannot_use_stops_the_job(
    driver, capability, cure, machine, monkeypatch, capsys
):
    machine(driver, capability)
    with pytest.raises(UserError, match=f"A card, with driver {driver}.*{cure}"):
        devices.check("none")
    assert main(["env"]) == 0 and "cannot use this machine's A card" in capsys.readouterr().out
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert devices.gpu_problem() is None


def test_two_processes_on_one_gpu_are_refused(machine, monkeypatch):
    machine(580, "8.9")
    assert devices.gpu_problem() is None
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(UserError, match="2 processes and torch sees 1 GPU"):
        devices.check("pytorch")


@pytest.mark.parametrize(
    "device, bfloat16, given, expected",
    [
        ("cuda", True, "BFloat16OptimWrapper", "BFloat16OptimWrapper"),
        ("cuda", False, "BFloat16OptimWrapper", "AmpOptimWrapper"),
        ("cuda", True, "OptimWrapper", "AmpOptimWrapper"),
        ("cpu", True, "OptimWrapper", "BFloat16OptimWrapper"),
        ("mps", False, "OptimWrapper", "OptimWrapper"),
    ],
)
def test_what_amp_chooses(device, bfloat16, given, expected, monkeypatch):
    monkeypatch.setattr(precision, "get_device", lambda: device)
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: bfloat16)
    cfg = Config({"optim_wrapper": {"type": given}})
    precision.use_mixed_precision(cfg)
    assert cfg.optim_wrapper.type == expected


def test_several_processes_on_apple_silicon_share_the_cpu(monkeypatch):
    """A CPU build of torch, which macOS has, fails at any call of CUDA."""

    def refuse(*unused):
        raise AssertionError("Torch not compiled with CUDA enabled")

    backends = []
    monkeypatch.setattr(process_group, "get_device", lambda: "mps")
    monkeypatch.setattr(torch.cuda, "set_device", refuse)
    monkeypatch.setattr(
        torch.distributed, "init_process_group", lambda backend, **_: backends.append(backend)
    )
    for name in ("RANK", "LOCAL_RANK"):
        monkeypatch.setenv(name, "0")
    process_group.start("pytorch", {"backend": "nccl"})
    assert backends == ["gloo"] and process_group.is_on_cpu()


def test_the_device_is_named_and_cudnn_tunes_only_in_training(
    scenes, tmp_path, monkeypatch, capsys
):
    def note(self, *unused, mode, **also_unused):
        tuned.append((mode, torch.backends.cudnn.benchmark))

    tuned = []
    monkeypatch.setattr(IterTimerHook, "_after_iter", note)
    settings = {"data": str(scenes), "work_dir": str(tmp_path), "epochs": 2}
    settings |= {"train_cfg.val_interval": 1, "train_dataloader.sampler.repeats": 1}
    jobs.train(read_config("demo", SMALL | settings))
    assert tuned == [("train", True), ("val", False)] * 2
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    assert f"Running on {device}" in capsys.readouterr().out


def test_an_ablation_reports_a_runs_own_error():
    output = "Loading.\nsmallobj: error: No such class.\n[rank0] Warning: a group was not ended\n"
    assert _cause(output) == "smallobj: error: No such class."


JOB = """
import os, sys
import filelock, subprocess  # they choose their platform's calls when they are imported
if not {posix}:
    sys.modules["fcntl"] = None
    del os.pwrite
if __name__ == "__main__":
    import torch
    from mmdet_smallobj.api.train import train

    torch.get_num_threads = lambda: 4  # enough cores for a loader's worker
    train("aerial_n", sys.argv[1], work_dir=sys.argv[2], cfg_options={settings!r})
"""


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="only the CPU repeats a run exactly")
@pytest.mark.parametrize("posix", [True, False])
def test_spawned_workers_train_what_one_process_does(posix, scenes, tmp_path):
    settings = SMALL | {"env_cfg.mp_cfg.mp_start_method": "spawn"}
    (tmp_path / "job.py").write_text(JOB.format(posix=posix, settings=settings))
    subprocess.run([sys.executable, tmp_path / "job.py", scenes, tmp_path / "spawned"], check=True)
    place = {"data": str(scenes), "work_dir": str(tmp_path / "alone")}
    jobs.train(read_config("aerial_n", SMALL | place | {"train_dataloader.num_workers": 0}))
    spawned, alone = (torch.load(tmp_path / run / "best.pth") for run in ("spawned", "alone"))
    torch.testing.assert_close(spawned["state_dict"], alone["state_dict"], atol=1e-3, rtol=1e-3)
