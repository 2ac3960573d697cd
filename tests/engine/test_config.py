import sys

import pytest
from mmengine import Config

from mmdet_smallobj import UserError
from mmdet_smallobj.core.config_tree import nodes
from mmdet_smallobj.engine.config import find_config, read_config, resolve
from mmdet_smallobj.files import shipped_configs
from tests.helpers import REPO


def resolved(name, **settings):
    return resolve(read_config(name, settings))


def values(tree, key):
    return [node[key] for node in nodes(tree) if key in node]


def test_input_size_reaches_pipelines_and_the_objectness_weight():
    cfg = resolved("yolov5s_visdrone", input_size=1280)
    assert values(cfg.train_dataloader, "size") == [1280]
    assert values([cfg.val_dataloader, cfg.test_dataloader], "scale") == [(1280, 1280)] * 4
    assert values(cfg.tta_pipeline, "scale")[::2] == [(640, 640), (1280, 1280), (1920, 1920)]
    assert cfg.model.bbox_head.loss_obj.loss_weight == 4


def test_input_size_reaches_mmyolos_own_mosaic():
    cfg = resolved(REPO / "benchmarks/peers/stock_yolov5n.py", input_size=1280)
    assert values(cfg.train_dataloader, "img_scale") == [(1280, 1280)]
    assert values(cfg.train_dataloader, "border") == [(-640, -640)]


def test_crops_reach_every_part_that_depends_on_their_size(devkit):
    stages = {"model.backbone.plugins.0.stages": (False, False, True, True)}
    settings = {"crops": True, "input_size": 320, "data": str(devkit), **stages}
    cfg = resolved("yolov5s_rfpn_cem_csma_visdrone", **settings)
    assert values(cfg.train_dataloader, "size") == values(cfg.model, "crop") == [320]
    assert values(cfg.model, "window") == [20, 10, 10]
    assert values([cfg.val_dataloader, cfg.test_dataloader], "scale") == []
    assert cfg.val_dataloader.dataset.type == "VOCDevkitDataset"
    assert resolve(cfg).to_dict() == cfg.to_dict()
    cfg.input_size = 640
    assert values(resolve(cfg).model, "window") == [40, 20, 20]


def test_a_child_of_a_recipe_keeps_its_own_settings():
    cfg = resolved("aerial_n", **{"train_dataloader.dataset.pipeline.0.balance": 1})
    assert values(cfg.train_dataloader, "balance") == [1]
    assert values(resolved("yolov5s_rfpn_cem_csma_visdrone").model, "window") == []


def child(folder, base, *lines):
    (folder / "child.py").write_text("\n".join([f"_base_ = {str(base)!r}", *lines]))
    return folder / "child.py"


@pytest.mark.parametrize("settings", [{}, {"input_size": 320}])
def test_an_ssds_size_reaches_its_model_and_pipelines(settings):
    cfg, size = resolved("manet512_r101_voc", **settings), settings.get("input_size", 512)
    assert cfg.model.input_size == size
    pipelines = [cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader, cfg.tta_pipeline]
    assert values(pipelines, "scale") == [(size, size)] * 4


@pytest.mark.parametrize("path", shipped_configs(), ids=lambda path: path.stem)
def test_a_shipped_config_means_the_same_to_plain_mmengine(path):
    assert Config.fromfile(path).to_dict() == resolved(path).to_dict()


def test_width_and_epochs_reach_every_part_and_are_consumed():
    cfg = resolved("yolov5s_rfpn_visdrone", width=0.25, epochs=7)
    assert values(cfg.model, "widen_factor") == [0.25] * 3
    assert cfg.train_cfg.max_epochs == 7
    assert "width" not in cfg and resolve(cfg).to_dict() == cfg.to_dict()


def test_nested_settings_of_the_recipe_are_applied():
    cfg = resolved("aerial_n", **{"model.backbone.widen_factor": 0.5, "model.tiling.crop": 512})
    assert (cfg.model.backbone.widen_factor, cfg.model.tiling.crop) == (0.5, 512)


def test_a_setting_replaces_earlier_values_and_refuses_later_ones(tmp_path):
    path = child(tmp_path, "mmdet_smallobj::recipes/aerial_n.py", "width = 0.125")
    assert values(resolved(path).model, "widen_factor") == [0.125] * 3
    # Even the value that the base has anyway.
    with pytest.raises(UserError, match=r"contradicts `model\.neck\.widen_factor` = 0\.25"):
        resolved(path, **{"model.neck.widen_factor": 0.25})
    assert resolved(path, **{"model.neck.widen_factor": 0.125}).model.neck.widen_factor == 0.125


def test_the_recipe_can_leave_its_crops():
    cfg, paper = resolved("aerial_n", crops=False), resolved("yolov5s_visdrone")
    assert cfg.model.type == "YOLODetector" and "tiling" not in cfg.model
    assert cfg.train_dataloader == paper.train_dataloader | {"batch_size": 12}
    assert cfg.test_dataloader == paper.test_dataloader


def test_crops_keep_a_crop_pipeline_of_the_users_own(tmp_path):
    steps = '[dict(type="ObjectCrops", size=320, balance=1), dict(type="PackChannelsLast")]'
    own = f"train_dataloader = dict(dataset=dict(pipeline={steps}))"
    base = "mmdet_smallobj::rfpn_csma/yolov5s_visdrone.py"
    cfg = resolved(child(tmp_path, base, "crops = True", own))
    assert values(cfg.train_dataloader, "balance") == [1] and cfg.model.tiling == {"crop": 320}


def test_epochs_stretch_a_stock_schedule(tmp_path):
    base = "mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py"
    warmup, steps = resolved(child(tmp_path, base, "epochs = 120")).param_scheduler
    assert (warmup.end, steps.end, steps.milestones) == (500, 120, [80, 110])
    own = 'param_scheduler = [dict(type="MultiStepLR", milestones=[60, 90])]'
    assert resolved(child(tmp_path, base, "epochs = 120", own)).param_scheduler[0].milestones == [
        60,
        90,
    ]

    cfg = resolved("mmyolo::rtmdet/rtmdet_tiny_syncbn_fast_8xb32-300e_coco.py", epochs=30)
    cosine = cfg.param_scheduler[1]
    assert (cosine.begin, cosine.end, cosine.T_max) == (15, 30, 15)
    assert values(cfg.custom_hooks, "switch_epoch") == [28]


def test_reading_a_config_leaves_the_import_path_alone():
    before = list(sys.path)
    read_config(REPO / "projects/example_variant/yolov5n_rfpn_eca_visdrone.py")
    assert sys.path == before


def test_resolving_leaves_its_argument_alone():
    cfg = read_config("yolov5s_visdrone", {"input_size": 320, "width": 0.25})
    before = cfg.to_dict()
    resolve(cfg)
    assert cfg.to_dict() == before


def test_classes_loss_and_evaluator_follow_the_data(devkit):
    cfg = resolved("yolov5s_visdrone", data=str(devkit))
    assert values(cfg.model, "num_classes") == [20]
    assert cfg.model.bbox_head.loss_cls.loss_weight == pytest.approx(0.5 * 20 / 80)
    assert (cfg.test_dataloader.dataset.split, cfg.val_evaluator.type) == ("test", "VOC07Metric")


@pytest.mark.parametrize(
    "name, settings",
    [
        ("yolov5s_visdrone", {"input_size": 650}),
        ("yolov5s_visdrone", {"width": "n"}),
        ("yolov5s_visdrone", {"epochs": 0}),
        ("ssd300_r50_voc", {"width": 0.5}),
        ("ssd300_r50_voc", {"crops": True}),
        ("yolov5s_visdrone", {"crops": 256}),
    ],
)
def test_a_wrong_setting_is_named(name, settings):
    with pytest.raises(UserError, match=f"`{next(iter(settings))}`"):
        resolved(name, **settings)


@pytest.mark.parametrize(
    "name, side",
    [
        ("pascal_voc/ssd300_voc0712.py", 300),
        ("yolo/yolov3_mobilenetv2_8xb24-320-300e_coco.py", 320),
    ],
)
def test_a_stock_configs_own_input_size_changes_nothing(name, side):
    assert values(resolved(f"mmdet::{name}").val_dataloader, "scale") == [(side, side)]


def test_shipped_configs_by_name():
    assert find_config("rfpn_csma/yolov5s_visdrone.py") == find_config("yolov5s_visdrone")
    with pytest.raises(UserError, match="Did you mean yolov5s_visdrone"):
        find_config("yolov5_visdrone")
