"""Training and prediction in each precision, on the CPU and on a GPU where there is one."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from mmdet_smallobj import Detector
from mmdet_smallobj.core.images import write_image
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.engine.precision import has_bfloat16
from tests.helpers import TINY, as_options

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
bfloat16 = pytest.mark.skipif(not has_bfloat16(DEVICE), reason="needs bfloat16 in hardware")


@pytest.mark.parametrize("name", ["yolov5s_rfpn_cem_csma_visdrone", "aerial_n"])
@pytest.mark.parametrize(
    "dtype", [pytest.param(torch.bfloat16, marks=bfloat16), pytest.param(torch.float16, marks=gpu)]
)
def test_mixed_precision_follows_float32(name, dtype, scenes, tmp_path):
    def train(folder, wrapper, amp=False):
        settings = {"data": str(scenes), "work_dir": str(tmp_path / folder), "epochs": 1}
        settings |= {"train_dataloader.dataset.indices": 64, "train_dataloader.sampler.repeats": 1}
        cfg = read_config(name, TINY | settings | {"optim_wrapper.type": wrapper})
        runner = jobs.train(cfg, amp=amp)
        with runner.optim_wrapper.optim_context(runner.model):
            kind = runner.model.backbone.stem.conv(torch.rand(1, 3, 8, 8, device=DEVICE)).dtype
        return kind, json.loads((tmp_path / folder / "curves.json").read_text())["loss"][-1][1]

    full = train("full", "OptimWrapper")
    wrapper = "BFloat16OptimWrapper" if dtype == torch.bfloat16 else "OptimWrapper"
    mixed = train("mixed", wrapper, amp=True)  # which keeps a config's bfloat16
    assert (full[0], mixed[0]) == (torch.float32, dtype)
    assert mixed[1] == pytest.approx(full[1], rel=0.05)


@gpu
def test_a_gpu_finds_what_the_cpu_finds(trained, scenes):
    image = next(scenes.rglob("*val/images/*.jpg"))
    cpu, cuda = (Detector(trained / "best.pth", None, 0.05, d)(image)[:3] for d in ("cpu", "cuda"))
    assert len(cpu) and cuda.scores == pytest.approx(cpu.scores, abs=0.01)
    assert np.sort(cuda.boxes, 0) == pytest.approx(np.sort(cpu.boxes, 0), abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aerial_n", "yolov5s_visdrone", "ssd300_r50_voc"])
def test_three_thousand_boxes_train_in_bounded_memory(name, tmp_path):
    def peak_mib(count):
        root = tmp_path / str(count)
        rows = "".join(f"{i % 60 * 8},{i // 60 * 8},7,7,1,4,0,0\n" for i in range(count))
        for split, stem in [("train", "a"), ("train", "b"), ("val", "a")]:
            write_image(root / split / f"images/{stem}.png", np.zeros((400, 480, 3), np.uint8))
            (root / split / "annotations").mkdir(exist_ok=True)
            (root / split / f"annotations/{stem}.txt").write_text(rows)
        settings = {"epochs": 1, "train_dataloader.batch_size": 2}
        settings |= {"model.pretrained": None} if "ssd" in name else {"width": 0.25}
        words = ["train", name, "--data", root, "--work-dir", root / "work", *as_options(settings)]
        script = (
            "import sys; from mmdet_smallobj.cli import main; assert not main(sys.argv[1:]);"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        return (
            int(subprocess.check_output([sys.executable, "-c", script, *words]).split()[-1]) >> 10
        )

    few, many = peak_mib(3), peak_mib(3000)
    print(f"{name}: {few} MiB with 3 boxes, and {many} with 3,000")
    assert many < few + 1024
