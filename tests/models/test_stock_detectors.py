"""MMYOLO's and MMDetection's own detectors, on crops."""

import json

import cv2
import numpy as np
import pytest
import torch
import torchvision
from mmcv.ops import RoIAlign

from mmdet_smallobj import Detector, UserError
from mmdet_smallobj.api.export import export
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.experiments.cost import build_model, size_of
from mmdet_smallobj.models.networks import PredictingNetwork, network_of
from tests.helpers import perturb

NARROW_RESNET = {
    "model.backbone": dict(
        depth=18, base_channels=16, init_cfg=None, frozen_stages=-1, norm_eval=False
    ),
    "model.backbone.norm_cfg.requires_grad": True,
    "model.data_preprocessor.std": [58.0] * 3,
    "model.neck.out_channels": 32,
}
STOCK = {
    "yolov8": ("mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py", {"width": 0.125}),
    "rtmdet": (
        "mmyolo::rtmdet/rtmdet_tiny_syncbn_fast_8xb32-300e_coco.py",
        {"width": 0.125, "model.backbone.init_cfg": None},
    ),
    "fcos": (
        "mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py",
        NARROW_RESNET
        | {
            "model.bbox_head": dict(in_channels=32, feat_channels=32, stacked_convs=1),
            "model.bbox_head.norm_cfg": dict(type="GN", num_groups=4),
        },
    ),
    "faster_rcnn": (
        "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py",
        NARROW_RESNET
        | {
            "model.rpn_head": dict(
                in_channels=32, feat_channels=32, anchor_generator=dict(scales=[3])
            ),
            "model.roi_head.bbox_roi_extractor.out_channels": 32,
            "model.roi_head.bbox_head": dict(in_channels=32, fc_out_channels=128),
            "model.test_cfg.rpn": dict(nms_pre=200, max_per_img=100),
            "model.train_cfg.rcnn.sampler.num": 64,
            "model.train_cfg.rpn_proposal": dict(nms_pre=200, max_per_img=100),
        },
    ),
}


def on_crops(name, scenes, folder, **settings):
    base, narrow = STOCK[name]
    (folder / "own.py").write_text(f"_base_ = {base!r}\ncrops = True\ninput_size = 96\n")
    places = {"data": str(scenes), "work_dir": str(folder / "run")}
    return read_config(folder / "own.py", narrow | places | settings)


@pytest.mark.parametrize("name", STOCK)
def test_trains_tests_predicts_and_exports(name, scenes, tmp_path):
    brief = {
        "train_dataloader.dataset.indices": 1,
        "train_dataloader.sampler.repeats": 4,
        "val_dataloader.dataset.indices": 1,
    }
    cfg = on_crops(name, scenes, tmp_path, epochs=1, **brief)
    runner = jobs.train(cfg)
    assert 0 < runner.message_hub.get_scalar("train/loss").current() < 1e4
    assert "visdrone/AP" in json.loads((tmp_path / "run/metrics.json").read_text())
    assert size_of(resolve(cfg))["gflops"] > 0

    image = cv2.imread(str(next(scenes.rglob("*.jpg"))))
    found = Detector(tmp_path / "run/best.pth", score_thr=0)(image)
    assert len(found)
    if name == "faster_rcnn":
        with pytest.raises(UserError, match="single-stage"):
            export(tmp_path / "run/best.pth", tmp_path / "model.onnx")
    elif name == "fcos":  # an export takes long, and the slow tests on pretend CUDA do the others
        exported = export(tmp_path / "run/best.pth", tmp_path / "model.onnx").path
        assert Detector(exported, score_thr=0)(image).scores[:5] == pytest.approx(
            found.scores[:5], rel=1e-3
        )


@pytest.mark.parametrize("name", ["yolov8", "rtmdet", "fcos"])
def test_a_familys_decoding_is_the_heads_own(name, scenes, tmp_path):
    model = perturb(build_model(resolve(on_crops(name, scenes, tmp_path))))
    model.extract_feat(torch.randn(2, 3, 64, 64))  # moves the running statistics
    model.eval()
    images = cv2.imread(str(next(scenes.rglob("*.jpg"))))[None, :64]
    (boxes,), (scores,) = network_of(model, 0)(images)
    (own_boxes,), (own_scores,) = PredictingNetwork(model, 0)(images)
    row, label = np.unravel_index(scores.argmax(), scores.shape)
    assert own_scores[0, label] == pytest.approx(scores.max(), rel=1e-4)
    assert own_boxes[0] == pytest.approx(boxes[row].clip(0, [96, 64, 96, 64]), abs=1e-3)


def test_a_head_that_decodes_its_own_way_is_not_taken_for_its_base(scenes, tmp_path):
    model = build_model(resolve(on_crops("yolov8", scenes, tmp_path)))
    base = type(model.bbox_head)
    model.bbox_head.__class__ = type("Own", (base,), {"predict_by_feat": base.predict_by_feat})
    assert isinstance(network_of(model, 0), PredictingNetwork)


def test_a_detectors_own_limit_does_not_cap_its_objects(scenes, tmp_path):
    cfg = on_crops("faster_rcnn", scenes, tmp_path, **{"model.test_cfg.rcnn.max_per_img": 3})
    model = build_model(resolve(cfg))
    model.eval()
    (boxes,), _ = network_of(model, 0)(cv2.imread(str(next(scenes.rglob("*.jpg"))))[None])
    assert len(boxes) > 3 and model.test_cfg.rcnn.max_per_img == 3


def test_roi_align_and_its_gradient_are_torchvisions():
    maps = torch.randn(2, 3, 12, 10, requires_grad=True)
    rois = torch.tensor([[0, 1, 2, 15, 9.5], [1, 4.2, 0, 19, 22]])
    outputs = (
        RoIAlign((3, 4), 0.5)(maps, rois),
        torchvision.ops.roi_align(maps, rois, (3, 4), 0.5, 0, True),
    )
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), maps) for y in outputs))


def test_stock_coco_weights_predict_with_their_config(real_data):
    config = "mmyolo::yolov5/yolov5_n-v61_syncbn_fast_8xb16-300e_coco.py"
    detector = Detector(real_data / "weights/yolov5n_coco.pth", config)
    found = detector(real_data / "VOCdevkit/VOC2007/JPEGImages/000001.jpg")
    assert {detector.classes[label] for label in found.labels[:2]} == {"dog", "person"}


@pytest.mark.slow
@pytest.mark.parametrize("name", STOCK)
def test_learns_the_scenes(name, scenes, tmp_path):
    """The stock schedules warm up for longer than this whole run, so it has one of ours."""
    schedule = {
        "epochs": 1,
        "train_dataloader": dict(batch_size=8, sampler=dict(repeats=16)),
        "optim_wrapper": dict(
            _delete_=True, optimizer=dict(type="ConvMuon", lr=8e-3, rms=0.08, weight_decay=0.02)
        ),
        "param_scheduler": None,
        "custom_hooks": [],
        "default_hooks.param_scheduler": dict(
            _delete_=True, type="ProgressScheduleHook", decay="linear", warmup=0.1
        ),
        "train_cfg.type": "ProgressLoop",
    }
    jobs.train(on_crops(name, scenes, tmp_path, **schedule))
    assert json.loads((tmp_path / "run/metrics.json").read_text())["visdrone/AP50"] > 40
