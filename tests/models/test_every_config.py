"""One suite for every shipped config, and for the example of a user's own."""

import json
import shutil

import pytest
import torch
from mmengine import DefaultScope
from mmengine.registry import MODELS

from mmdet_smallobj import Detector
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.files import shipped_configs
from tests.helpers import REPO, perturb

CONFIGS = [*shipped_configs(), REPO / "projects/example_variant/yolov5n_rfpn_eca_visdrone.py"]


def build(name, settings=None):
    cfg = resolve(read_config(name, settings))
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        return MODELS.build(cfg.model)


def count(module):
    return sum(p.numel() for p in module.parameters())


def narrowed(path, scenes, devkit):
    if path.parent.name != "manet":
        return {"data": str(scenes), "width": 0.125, "input_size": 96}
    settings = {"data": str(devkit), "model.pretrained": None}
    if "vgg" not in path.stem:
        settings |= {"model.backbone.base_channels": 8, "model.neck.in_channels": (64, 256)}
    return settings


def slow_if_large(path):
    is_large = any(part in path.stem for part in ("512", "r101", "vgg16"))
    return pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * is_large)


@pytest.mark.parametrize("path", [slow_if_large(path) for path in CONFIGS])
def test_trains_tests_and_predicts(path, scenes, devkit, tmp_path):
    """A batch of one image is also the hardest case for BN on SSD's 1×1 map."""
    settings = {"epochs": 1, "work_dir": str(tmp_path), "train_dataloader.dataset.indices": 1}
    settings |= {"val_dataloader.dataset.indices": 1, "train_dataloader.sampler.repeats": 1}
    runner = jobs.train(read_config(path, narrowed(path, scenes, devkit) | settings))
    assert runner.iter == 1
    assert 0 < runner.message_hub.get_scalar("train/loss").current() < 1e3
    headline = next(iter(json.loads((tmp_path / "metrics.json").read_text())))
    assert headline == ("voc/mAP" if path.parent.name == "manet" else "visdrone/AP")

    model, sample = runner.model.eval(), runner.val_dataloader.dataset[0]
    groups = runner.optim_wrapper.optimizer.param_groups
    assert {p for group in groups for p in group["params"]} == set(model.parameters())

    model.test_cfg.score_thr = 0.0
    with torch.no_grad():
        tested = model.test_step({key: [value] for key, value in sample.items()})[0]
    found = Detector(tmp_path / "best.pth", score_thr=0.0)(tested.img_path)
    assert len(found) and found.scores[:5] == pytest.approx(
        tested.pred_instances.scores[:5], rel=1e-3
    )

    outputs = perturb(model).train()(torch.randn(1, 3, *sample["inputs"].shape[1:]))
    sum((y * torch.randn_like(y)).sum() for kind in outputs for y in kind).backward()
    grads = {name: p.grad for name, p in model.named_parameters()}
    assert [name for name, g in grads.items() if g is None or not g.any() or g.isnan().any()] == []
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    "row, settings, parameters",
    [
        ("", {}, 7_046_599),
        ("rfpn_", {}, 5_552_976),
        ("cem_", {}, 8_012_961),
        ("csma_", {}, 7_046_623),
        ("rfpn_cem_", {}, 6_519_338),
        ("rfpn_csma_", {}, 5_553_000),
        ("rfpn_cem_csma_", {}, 6_519_362),
        ("rfpn_", {"model.neck.node": "c3"}, 6_981_328),
        ("cem_", {"model.neck.cem.deformable": False}, 7_046_599 + 862_592),
        ("csma_", {"model.backbone.plugins.0.stages": (0, 1, 1, 1)}, 7_046_599 + 42),
        ("se_", {"model.backbone.plugins.0.stages": None}, 7_046_599 + 44_540),
    ],
)
def test_yolo_parameters_match_the_arithmetic(row, settings, parameters):
    assert count(build(f"yolov5s_{row}visdrone", settings)) == parameters


@pytest.mark.parametrize(
    "name, settings, parameters, anchors",
    [
        ("manet300_r50_a_voc", {}, 27_814_916, 8732),
        ("manet300_r50_b_voc", {}, 27_833_356, 8732),
        ("manet300_r50_c_voc", {"model.fusion.reduction": 8}, 6_548_748, 8732),
        ("manet300_vgg16_voc", {}, 4_519_436, 8732),
        ("manet320_r101_voc", {}, 18_033_676, 9590),
        ("manet512_r101_voc", {}, 18_033_676, 24564),
    ],
)
def test_manet_parameters_and_anchors_match_the_arithmetic(name, settings, parameters, anchors):
    model, size = build(name, settings).eval().to("meta"), int(name[5:8])
    assert count(model.fusion) == parameters
    _, boxes = model(torch.empty(1, 3, size, size, device="meta"))
    assert sum(level.numel() for level in boxes) == 4 * anchors


def test_manet_neck_works_in_mmdets_own_ssd_config(tmp_path):
    (tmp_path / "own.py").write_text(
        '_base_ = "mmdet::_base_/models/ssd300.py"\ndefault_scope = "mmdet"\n'
        "widths = _base_.model.neck.out_channels\n"
        'model = dict(neck=[_base_.model.neck, dict(type="MANetNeck", in_channels=widths)])'
    )
    model, ours = build(tmp_path / "own.py"), build("manet300_vgg16_voc")
    assert count(model.neck) == count(ours.neck) + count(ours.fusion)


def test_the_baseline_is_mmyolos_yolov5s(tmp_path):
    stock_file = tmp_path / "stock.py"
    stock_file.write_text(
        '_base_ = "mmyolo::yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py"\n'
        "model = dict(bbox_head=dict(head_module=dict(num_classes=10), "
        "loss_cls=dict(loss_weight=0.5 * 10 / 80)))"
    )
    ours, stock = build("yolov5s_visdrone"), build(stock_file)
    stock.load_state_dict(ours.state_dict())
    boxes = torch.tensor([[0, 3, 10, 10, 22, 24.0], [1, 7, 5, 5, 90, 80]])
    inputs = torch.rand(2, 3, 96, 96)
    losses = [
        model._run_forward(
            model.data_preprocessor(
                {"inputs": inputs, "data_samples": {"bboxes_labels": boxes.clone()}}, True
            ),
            "loss",
        )
        for model in (ours, stock)
    ]
    torch.testing.assert_close(*losses)
