"""Each family's commands on pretend CUDA, which refuses a tensor on the wrong device.

It also counts what a real GPU would wait for. The emulator lies beside the real data.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from mmengine import Config

from mmdet_smallobj import Detector
from mmdet_smallobj.engine.config import read_config
from tests.helpers import REPO
from tests.models.test_stock_detectors import STOCK

BRIEF = {
    "epochs": 1,
    "train_dataloader.batch_size": 2,
    "train_dataloader.pin_memory": False,
    **{f"{stage}_dataloader.num_workers": 0 for stage in ("train", "val", "test")},
    "train_dataloader.dataset.indices": 2,
}
NARROW_SSD = {
    "model.pretrained": None,
    "model.backbone": dict(depth=18, base_channels=8, stem_channels=8),
    "model.neck.out_channels": (16, 64, 24, 24, 24, 24),
    "model.test_cfg.nms_pre": 50,
}
OURS = {
    "aerial": ("aerial_n", {"input_size": 64, "zoom": 1.0}),
    "rfpn_csma": ("yolov5s_rfpn_cem_csma_visdrone", {"width": 0.125, "input_size": 96}),
    "manet": ("manet300_r50_c_voc", NARROW_SSD),
}
FAMILIES = OURS | {
    name: (base, narrow | {"crops": True, "input_size": 96})
    for name, (base, narrow) in STOCK.items()
}


@pytest.fixture
def pretend(real_data, tmp_path):
    """Runs commands in one job, and returns the counts of each one's last whole step."""
    emulator = real_data.parent / "tools"
    if not (emulator / "pretend_cuda.py").exists():
        pytest.skip(f"needs pretend_cuda.py in {emulator}")

    def run(*commands, ranks=1):
        files = tmp_path / "commands.json", tmp_path / "counts.json"
        words = [Path(__file__).with_name("pretend_cuda_commands.py"), emulator, *files]
        if ranks > 1:
            launcher = ["-m", "mmdet_smallobj.torchrun", "--standalone", "--local-addr=127.0.0.1"]
            words = [*launcher, f"--nproc-per-node={ranks}", "--", *words]
            commands = [[*command, "--launcher=pytorch"] for command in commands]
        files[0].write_text(json.dumps(commands, default=str))
        subprocess.run([sys.executable, *words], check=True, cwd=REPO)
        return json.loads(files[1].read_text())

    return run


@pytest.fixture
def family(scenes, tmp_path):
    return lambda name, ranks=1: Job(name, ranks, scenes, tmp_path / name)


class Job:
    """The commands for three steps of a narrow model, and for all that follows them."""

    def __init__(self, name, ranks, scenes, folder):
        base, narrow = FAMILIES[name]
        settings = BRIEF | narrow | {"train_dataloader.sampler.repeats": 3 * ranks}
        settings |= {f"{stage}_dataloader.dataset.indices": 2 for stage in ("val", "test")}
        folder.mkdir()
        Config(read_config(base, settings).to_dict()).dump(folder / "own.py")
        self.folder, self.best, self.onnx = folder, folder / "run/best.pth", folder / "model.onnx"
        self.image = next(scenes.rglob("*val/images/*.jpg"))
        places = ["--data", scenes, "--work-dir"]
        self.train = ["train", folder / "own.py", "--resume", *places, folder / "run"]
        self.test = ["test", folder / "own.py", self.best, *places, folder / "tested"]
        self.predict = ["predict", self.best, self.image, "--out", folder / "found"]
        self.predict += ["--score-thr", "0", "--format", "coco"]
        self.export = ["export", self.best, "--out", self.onnx]

    def best_score(self, model):
        return Detector(model, score_thr=0, device="cpu")(self.image).scores.max()

    def check_results(self):
        """The pretend GPU predicts in half precision, and finds about what the CPU does."""
        assert "visdrone/AP" in json.loads((self.folder / "tested/metrics.json").read_text())
        found = json.loads((self.folder / "found/detections.json").read_text())["annotations"]
        best = max(entry["score"] for entry in found)
        assert best == pytest.approx(self.best_score(self.best), rel=0.02, abs=1e-4)


def our_waits(step):
    ours = {f"{p.parent.name}/{p.name}" for p in (REPO / "mmdet_smallobj").rglob("*.py")}
    return sum(n for site, n in step["waits_at"].items() if site.partition(":")[0] in ours)


def test_the_recipes_step_and_the_first_papers_commands(pretend, family):
    recipe, paper = family("aerial"), family("rfpn_csma")
    longer = [*recipe.train, "--cfg-options", "epochs=2"]
    fresh, resumed, step, *_ = pretend(recipe.train, longer, paper.train, paper.test, paper.predict)
    assert fresh["syncs"] <= 3 and fresh["kernels"] < 1300
    assert resumed == fresh
    assert our_waits(step) == 1 and step["kernels"] < 1750  # the one is for the losses
    paper.check_results()


@pytest.mark.slow
def test_every_family_on_one_rank_in_mixed_precision(pretend, family):
    jobs = {name: family(name) for name in FAMILIES}
    commands = [c for job in jobs.values() for c in ([*job.train, "--amp"], job.test, job.predict)]
    steps = dict(zip(jobs, pretend(*commands)[::3], strict=True))
    print(steps)
    assert our_waits(steps["rfpn_csma"]) == our_waits(steps["manet"]) == 1
    for job in jobs.values():
        job.check_results()


@pytest.mark.slow
def test_every_family_on_two_ranks_and_then_exported(pretend, family):
    jobs = {name: family(name, ranks=2) for name in FAMILIES}
    commands = [c for job in jobs.values() for c in (job.train, job.test)]
    steps = dict(zip(jobs, pretend(*commands, ranks=2)[::2], strict=True))
    print(steps)
    assert steps["aerial"]["syncs"] <= 4
    assert all(steps[name]["collectives"] <= 2 for name in OURS)
    assert our_waits(steps["rfpn_csma"]) == our_waits(steps["manet"]) == 2

    dense = [job for name, job in jobs.items() if name != "faster_rcnn"]
    pretend(*(job.predict for job in jobs.values()), *(job.export for job in dense))
    for job in jobs.values():
        job.check_results()
    for job in dense:
        assert job.best_score(job.onnx) == pytest.approx(job.best_score(job.best), rel=1e-3)
