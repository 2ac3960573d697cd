import pytest
import timm
import torch

from mmdet_smallobj import Detector, UserError
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.experiments.cost import build_model
from mmdet_smallobj.models import TimmBackbone

RESNET = dict(_delete_=True, type="mmdet.ResNet", depth=18, base_channels=8)
TIMM = dict(_delete_=True, type="TimmBackbone", name="mobilenetv3_small_050", pretrained=False)


@pytest.mark.parametrize(
    "name, backbone, strides",
    [
        ("aerial_n", RESNET, (4, 8, 16)),
        ("aerial_n", {"widen_factor": 0.125}, (4, 8, 16)),
        ("yolov5s_visdrone", TIMM, (8, 16, 32)),
        ("yolov5s_rfpn_cem_visdrone", RESNET, (8, 16, 32)),
        ("ssd300_r50_voc", {"depth": 18, "base_channels": 8}, (8, 16)),
    ],
)
def test_the_neck_follows_the_backbone(name, backbone, strides):
    cfg = resolve(read_config(name, {"model.backbone": backbone}))
    assert resolve(cfg).to_dict() == cfg.to_dict()
    model = build_model(cfg)
    model.eval()
    logits = model(torch.zeros(1, 3, 320, 320))[0]
    assert tuple(320 // level.shape[2] for level in logits[: len(strides)]) == strides


def test_too_few_maps_are_named():
    with pytest.raises(UserError, match="takes 4 maps, but the backbone gives 2"):
        resolve(read_config("aerial_n", {"model.backbone": RESNET | {"out_indices": (2, 3)}}))


def test_timm_loads_its_weights_for_training_only(scenes, tmp_path, monkeypatch):
    create, downloads = timm.create_model, []

    def from_the_hub(name, pretrained=False, **options):
        network = create(name, **options)
        if pretrained:
            downloads.append(name)
            torch.nn.init.constant_(network.conv_stem.weight, 0.25)
        return network

    monkeypatch.setattr(timm, "create_model", from_the_hub)
    settings = {"data": str(scenes), "work_dir": str(tmp_path), "epochs": 1, "input_size": 64}
    settings |= {"train_dataloader.dataset.indices": 1, "train_dataloader.sampler.repeats": 2}
    runner = jobs.train(
        read_config("aerial_n", settings | {"model.backbone": TIMM | {"pretrained": True}})
    )
    stem = runner.model.backbone.network.conv_stem.weight
    assert stem.mean().item() == pytest.approx(0.25, abs=0.02)
    assert runner.cfg.model.data_preprocessor.mean == pytest.approx([123.675, 116.28, 103.53])
    assert len(Detector(tmp_path / "best.pth", score_thr=0)(next(scenes.rglob("*.jpg"))))
    assert downloads == ["mobilenetv3_small_050"]


def test_a_scaling_that_the_weights_do_not_fit_is_refused():
    settings = {
        "model.backbone": TIMM | {"pretrained": True},
        "model.data_preprocessor.std": [1] * 3,
    }
    with pytest.raises(UserError, match="weights need"):
        read_config("aerial_n", settings)


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18", "local-dir:resnet18", "resnet19"])
def test_a_name_cannot_point_at_a_file(name):
    with pytest.raises(UserError, match="no model called"):
        TimmBackbone(name)
