import json
import os
import pickle
import re
import subprocess
import sys
import tarfile

import pytest
import torch

from mmdet_smallobj import UserError
from mmdet_smallobj.api.train import seconds_in
from mmdet_smallobj.cli import main
from mmdet_smallobj.compat import mmcv_ops
from mmdet_smallobj.core.headers import image_size_wh
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config
from tests.helpers import ONE_MATCH, REPO, TINY, as_options


def run(*arguments):
    return main([str(argument) for argument in arguments])


def tool(name, *arguments, **env):
    env = {**os.environ, "PYTHON": sys.executable, **env}
    command = [REPO / "tools" / name, *map(str, arguments)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture
def model(trained):
    return trained / "demo.py", trained / "best.pth"


@pytest.fixture
def score(capsys):
    def scores(*arguments):
        capsys.readouterr()
        assert run("score", *arguments, "--json") == 0
        return json.loads(capsys.readouterr().out)

    return scores


def test_training_testing_predicting_and_scoring_agree(model, trained, scenes, tmp_path, score):
    assert metrics(trained)["visdrone/AP50"] > 15
    extras = ["--out", tmp_path / "dump.pkl", "--show-dir", tmp_path / "shown"]
    assert run("test", *model, "--work-dir", tmp_path, *extras) == 0
    assert metrics(tmp_path) == pytest.approx(metrics(trained))
    assert len(pickle.loads((tmp_path / "dump.pkl").read_bytes())) == 7
    assert len(list(tmp_path.glob("shown/*.jpg"))) == 7
    assert (
        f"<td>{metrics(trained)['visdrone/AP50']:.2f}</td>"
        in (tmp_path / "report.html").read_text()
    )

    split, out = scenes / "VisDrone2019-DET-val", tmp_path / "predicted"
    assert run("predict", model[1], split / "images", "--out", out, "--score-thr", 0.001) == 0
    for results in (out, next(tmp_path.glob("*/results"))):
        assert score(split, results)["AP"] == pytest.approx(
            metrics(trained)["visdrone/AP"], abs=ONE_MATCH
        )


def test_two_processes_score_an_odd_number_of_images_as_one_does(model, trained, scenes, tmp_path):
    tool("dist_test.sh", model[1], 2, "--data", scenes, "--work-dir", tmp_path)
    assert metrics(tmp_path) == pytest.approx(metrics(trained), abs=1e-6)


FAKE_CLOCK = """
import os
from types import SimpleNamespace
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmdet_smallobj.engine import loop

now = [float(os.environ["SMALLOBJ_STARTED"])]
loop.time = SimpleNamespace(time=lambda: now[0])

@HOOKS.register_module()
class Tick(Hook):
    def after_train_iter(self, runner, **unused):
        now[0] += (10, 100)[runner.rank]

    def before_save_checkpoint(self, runner, checkpoint):
        print("saving", runner.iter, flush=True)
"""


@pytest.mark.slow
def test_two_processes_keep_the_time_of_the_one_whose_clock_is_ahead(scenes, tmp_path):
    """Its steps take 100 seconds, so ten minutes hold six, and three minutes are up after two."""
    (tmp_path / "fake_clock.py").write_text(FAKE_CLOCK)
    (tmp_path / "timed.py").write_text(
        '_base_ = "mmdet_smallobj::rfpn_csma/yolov5s_rfpn_cem_csma_visdrone.py"\n'
        'custom_imports = dict(imports=["mmdet_smallobj.register", "fake_clock"])\n'
        'custom_hooks = [dict(type="Tick")]'
    )
    work = tmp_path / "work"
    options = ["--data", scenes, "--work-dir", work, "--time", "10m", *as_options(TINY)]
    result = tool("dist_train.sh", tmp_path / "timed.py", 2, *options)
    assert "Warning" not in result.stderr and "WARNING" not in result.stdout
    assert re.findall(r"saving (\d+)", result.stdout) == [
        "2",
        "4",
        "6",
        "6",
    ]  # the last is best.pth
    last = torch.load((work / "last_checkpoint").read_text())
    assert (last["meta"]["iter"], last["loop"]) == (6, {"progress": 1, "time_limit": 600})
    assert torch.load(work / "best.pth")["meta"]["score"] == metrics(work)["visdrone/AP"]


@pytest.mark.parametrize("before", [["a.py", "b.pth"], ["b.pth"]])
def test_dist_test_takes_a_config_or_none(before):
    words = tool("dist_test.sh", *before, 2, "--data", "d", PYTHON="echo").stdout.split()
    assert words[words.index("--nproc-per-node") + 1] == "2"
    assert words[words.index("--") + 2 :] == [*before, "--data", "d", "--launcher", "pytorch"]


def test_slurm_script_passes_each_argument_whole(tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    words = tool("slurm_train.sh", "p", "job", "c.py", "my dir", "--amp", PATH=path, GPUS="16")
    words = words.stdout.splitlines()
    assert words[4:10] == ["--gres", "gpu:8", "--ntasks", "16", "--ntasks-per-node", "8"]
    assert words[-6:] == ["c.py", "--work-dir", "my dir", "--amp", "--launcher", "slurm"]


def test_a_split_without_labels_gives_result_files(model, tmp_path):
    assert run("test", model[0], "--work-dir", tmp_path, model[1], "--split", "test-challenge") == 0
    assert len(list(tmp_path.glob("*/results/scene_2_*.txt"))) == 3
    assert not (tmp_path / "metrics.json").exists()


def test_flipped_views_merge_onto_the_same_objects(model, trained, tmp_path):
    cfg = read_config(model[0], {"work_dir": str(tmp_path), "load_from": str(model[1])})
    views = cfg.tta_pipeline[1].transforms
    views[:2] = [views[0][1:], views[1][1:2]]  # only the flip, at the training size
    assert jobs.test(cfg, tta=True)["visdrone/AP50"] > 0.6 * metrics(trained)["visdrone/AP50"]


@pytest.mark.parametrize("crops, tta", [(False, []), (True, []), (True, ["--tta"])])
def test_mmdetections_pictures_and_dump(model, tmp_path, crops, tta):
    outputs = ["--work-dir", tmp_path, "--show-dir", "shown", "--out", tmp_path / "a.pkl"]
    settings = {"crops": crops, "test_dataloader.dataset.indices": 1}
    assert run("test", *model, *outputs, *tta, *as_options(settings)) == 0
    (picture,) = tmp_path.glob("*/shown/*")
    assert image_size_wh(picture) == (2 * 96, 96)  # the labels beside the detections
    (dumped,) = pickle.loads((tmp_path / "a.pkl").read_bytes())
    assert len(dumped["pred_instances"]["bboxes"])


def test_stock_coco_metric_works_from_a_config(model, trained, tmp_path):
    settings = {"work_dir": str(tmp_path), "load_from": str(model[1])}
    cfg = read_config(model[0], settings | {"test_evaluator.type": "mmdet.CocoMetric"})
    ours = metrics(trained)["coco/AP50"]
    assert 100 * jobs.test(cfg)["coco/bbox_mAP_50"] == pytest.approx(ours, abs=0.5)


def test_manet_through_the_commands(devkit, tmp_path, score):
    narrow = {"model.backbone.base_channels": 8, "model.neck.in_channels": "(64,256)"}
    options = ["--data", devkit, "--work-dir", tmp_path]
    options += as_options(narrow | {"model.pretrained": None, "epochs": 1})
    tool("dist_train.sh", "manet300_r50_c_voc", 2, *options)
    assert (
        run("test", "manet300_r50_c_voc", tmp_path / "best.pth", "--tta", "--coco", *options) == 0
    )
    assert {"voc/mAP", "classes/car", "coco/AP_medium"} <= metrics(tmp_path).keys()
    image, out = devkit / "VOC2007/JPEGImages/c.jpg", tmp_path / "predicted"
    assert run("predict", tmp_path / "best.pth", image, "--out", out, "--score-thr", 0.02) == 0
    assert score(devkit, out)["classes"].keys() == {"car"}


def test_a_checkpoint_of_another_model_is_an_error(model, scenes, tmp_path, capsys):
    options = ["--data", scenes, "--work-dir", tmp_path, *as_options(TINY)]
    assert run("test", "yolov5s_rfpn_visdrone", model[1], *options) == 2
    assert "does not fit" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["train", "nothing"], "smallobj configs"),
        (["train", "demo", "--data", "nowhere"], "nowhere: no such"),
        (["train", "demo"], "--data path/to/VisDrone"),
        (["train", "demo", "--cfg-options", "width"], "KEY=VALUE"),
        (["train", "demo", "--cfg-options", "epoch=3"], "Did you mean `epochs`"),
        (["train", "demo", "--cfg-options", "batch_size=3"], "train_dataloader.batch_size"),
        (["train", "demo", "--cfg-options", "model.neck.type=RFNP"], "not registered: RFNP"),
        (["train", "demo", "--cfg-options", "model.neck.nodes=c3"], "argument 'nodes'"),
        (["train", "demo", "--cfg-options", "model.backbone.plugins.0.cfg.type=X"], "A plugin's"),
        (["predict", "nothing.pth", ".", "--out", "out"], "nothing.pth: no such"),
        (["train", "demo", "--time", "15"], "like 90s"),
        (["test", REPO / "tests/stored/version1.pth"], "--data"),
        (["score", ".", "."], "known layout"),
        (["run", "nothing.py"], "neither a file"),
    ],
)
def test_a_mistake_gives_status_2_and_one_message(
    arguments, message, scenes, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    if str(arguments[-1]).startswith("model."):  # the data is measured before a model is built
        arguments = [*arguments, "--data", scenes]
    assert run(*arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_durations():
    assert [seconds_in(text) for text in ("90s", "15m", "1.5h", "1h30m")] == [90, 900, 5400, 5400]
    for text in ("15", "0m", "-1m", "m"):
        with pytest.raises(UserError, match="like 90s"):
            seconds_in(text)


def test_scoring_and_listing_import_no_torch(scenes):
    split = str(scenes / "VisDrone2019-DET-val")
    code = (
        "import sys; from mmdet_smallobj.cli import main; main(['configs']);"
        f"main(['score', {split!r}, {split + '/annotations'!r}]);"
        "assert not {'torch', 'mmengine', 'cv2'} & sys.modules.keys()"
    )
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "rfpn_csma/yolov5s_visdrone" in out and "  AP               100.00" in out


@pytest.mark.parametrize(
    "gpus, backend, convolution",
    [(0, "gloo", "portable"), (1, "nccl", "mmcv on GPUs, portable on the CPU")],
)
def test_env_names_the_operators(gpus, backend, convolution, capsys, monkeypatch):
    monkeypatch.setattr("mmdet_smallobj.engine.devices.gpu_problem", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "a card")
    monkeypatch.setattr(mmcv_ops, "has_cuda_operators", lambda: True)
    assert run("env") == 0
    rows = dict(re.split("  +", line, maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert rows["torch"] == torch.__version__
    assert (rows["distributed backend"], rows["deformable convolution"]) == (backend, convolution)


def test_an_upstream_tool_sees_the_resolved_config(scenes, tmp_path):
    (tmp_path / "child.py").write_text(
        '_base_ = "mmdet_smallobj::rfpn_csma/yolov5s_visdrone.py"\n'
        f"data = {str(scenes)!r}\ninput_size = 128"
    )
    command = [sys.executable, "-m", "mmdet_smallobj", "run", "browse_dataset.py", "child.py"]
    subprocess.run(
        [*command, "--out-dir", "seen", "--not-show", "-n", "1"], cwd=tmp_path, check=True
    )
    (picture,) = tmp_path.glob("seen/*")
    assert image_size_wh(picture) == (128, 128)


@pytest.mark.slow
def test_the_demo_learns(tmp_path):
    assert run("demo", "--work-dir", tmp_path) == 0
    assert metrics(tmp_path)["visdrone/AP50"] >= 60
    assert len(list(tmp_path.glob("predictions/pictures/*.jpg"))) == 12


def test_reference_scores_on_real_data(real_data, tmp_path, score):
    with tarfile.open(real_data / "reference_results.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    scores = score(real_data / "VisDrone/VisDrone2019-DET-val", tmp_path / "visdrone_results")
    toolkit = [13.528373, 29.985056, 10.749494, 0.360770, 3.187040, 19.370113, 29.533415]
    assert list(scores.values())[:7] == pytest.approx(toolkit, abs=1e-6)
    voc = score(real_data / "VOCdevkit", tmp_path / "voc_results")
    assert voc["mAP"] == pytest.approx(72.657, abs=1e-3)
