import json
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from mmdet_smallobj import Detector
from mmdet_smallobj.cli import main
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.experiments.cost import build_model
from mmdet_smallobj.formats import visdrone
from mmdet_smallobj.formats.dataset import read_split
from mmdet_smallobj.models.weights import carry_classes
from tests import exports
from tests.helpers import ONE_MATCH, TINY, as_options


def run(*arguments):
    return main([str(argument) for argument in arguments])


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_from_inspect_to_export_with_no_config(scenes, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [replace(r, labels=r.labels % 3) for r in read_split(scenes, "train")[:12]]
    exports.ultralytics(tmp_path / "my data", {"train": records}, ["van", "it's", "car"])
    before = sorted((tmp_path / "my data").rglob("*"))
    assert run("inspect", "my data") == 0
    text = capsys.readouterr().out
    vans = sum((record.labels == 0).sum() for record in records)
    assert ["van", str(vans)] in [line.split() for line in text.splitlines()]
    assert (
        "held out of training" in text
        and (tmp_path / "work_dirs/inspect/my data/samples.jpg").exists()
    )

    (command,) = [shlex.split(line) for line in text.splitlines() if "smallobj train" in line]
    small = as_options(TINY | {"epochs": 1, "train_dataloader.sampler.repeats": 2})
    assert run(*command[1:-2], *small) == 0
    work = tmp_path / "work_dirs/aerial_n"
    trained, curves = metrics(work), json.loads((work / "curves.json").read_text())
    assert curves["coco/AP"][-1][1] == trained["coco/AP"] and (work / "curves.png").exists()
    assert run("test", "aerial_n", work / "best.pth", "--data", "my data", *small) == 0
    assert metrics(work) == trained
    held = len(read_split("my data", "train:held-out"))
    assert held < 6 and f"<p>{held} images" in (work / "report.html").read_text()

    results = next(work.glob("*/results"))
    assert run("score", "my data", results) == 2
    assert run("score", "my data", results, "--split", "train:held-out", "--report", "a.html") == 0
    assert run("export", work / "best.pth", "--out", "a.onnx", "--int8", "--data", "my data") == 0
    assert Detector("a.onnx").classes == ("van", "it's", "car")
    assert sorted((tmp_path / "my data").rglob("*")) == before


@pytest.mark.parametrize("export", [exports.coco, exports.labelimg_voc])
def test_a_model_scores_the_same_whatever_the_format_and_class_order(
    export, trained, scenes, tmp_path, capsys
):
    records = read_split(scenes, "val")
    exports.visdrone(tmp_path / "a", {"val": records}, visdrone.CLASSES)
    backwards = [replace(record, labels=9 - record.labels) for record in records]
    export(tmp_path / "b", {"val": backwards}, visdrone.CLASSES[::-1])
    for name in "ab":
        places = ["--data", tmp_path / name, "--work-dir", tmp_path / f"work_{name}"]
        assert run("test", trained / "demo.py", trained / "best.pth", *places) == 0
    expected = metrics(tmp_path / "work_a")["coco/AP"]
    assert expected > 3 and metrics(tmp_path / "work_b")["coco/AP"] == pytest.approx(expected)
    capsys.readouterr()
    assert run("score", tmp_path / "b", next(tmp_path.glob("work_b/*/results")), "--json") == 0
    assert json.loads(capsys.readouterr().out)["AP"] == pytest.approx(expected, abs=ONE_MATCH)


def test_inspect_and_score_import_no_torch():
    modules = "import sys, mmdet_smallobj.api.inspect, mmdet_smallobj.api.score"
    assert (
        subprocess.check_output([sys.executable, "-c", f"{modules}; print('torch' in sys.modules)"])
        == b"False\n"
    )


def built(name, classes):
    cfg = resolve(read_config(name))
    cfg.model.bbox_head.get("head_module", cfg.model.bbox_head).num_classes = classes
    return build_model(cfg)


def test_a_lone_class_that_yolov5_will_not_train_keeps_a_score_of_one():
    weights, new = built("demo", 3).state_dict(), built("demo", 1)
    new.bbox_head.head_module.init_weights()
    carry_classes(new, weights, ["a", "b", "c"], ["c"])
    assert (weights["bbox_head.head_module.convs_pred.0.bias"][5::6].sigmoid() > 0.999).all()


@pytest.mark.parametrize(
    "name, width, first", [("demo", 5, 5), ("aerial_n", 0, 0), ("ssd300_r50_voc", 1, 0)]
)
def test_fine_tuning_keeps_the_rows_of_boxes_and_of_shared_classes(name, width, first):
    old, new = built(name, 3), built(name, 2)
    weights = old.state_dict()
    carry_classes(new, weights, ["a", "b", "car"], ["Car", "x"])
    new.load_state_dict(weights)
    layers = [n for n, p in new.named_parameters() if p.shape != old.get_parameter(n).shape]
    assert layers
    for layer in layers:
        was = old.get_parameter(layer).unflatten(0, (-1, width + 3))
        now = new.get_parameter(layer).unflatten(0, (-1, width + 2))
        assert torch.equal(now[:, first], was[:, first + 2])
        assert torch.equal(
            now[:, np.r_[:first, first + 2 : width + 2]],
            was[:, np.r_[:first, first + 3 : width + 3]],
        )
        assert not torch.equal(now[:, first + 1], was[:, first + 1]) or layer.endswith("bias")
