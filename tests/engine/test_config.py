import pytest

from mmdet_smallobj import UserError
from mmdet_smallobj.engine.config import find_config, read_config, resolve
from mmdet_smallobj.engine.config_tree import nodes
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


def test_input_size_reaches_an_ssd():
    cfg = resolved("manet512_r101_voc")
    assert cfg.model.input_size == 512
    pipelines = [cfg.train_dataloader, cfg.test_dataloader, cfg.tta_pipeline]
    assert values(pipelines, "scale") == [(512, 512)] * 3


def test_width_and_epochs_win_over_nested_settings_and_are_consumed():
    settings = {"width": 0.25, "epochs": 7, "model.neck.widen_factor": 1.0}
    cfg = resolved("yolov5s_rfpn_visdrone", **settings)
    assert values(cfg.model, "widen_factor") == [0.25] * 3
    assert cfg.train_cfg.max_epochs == 7
    assert "width" not in cfg and resolve(cfg).to_dict() == cfg.to_dict()


def test_resolving_leaves_its_argument_alone():
    cfg = read_config("yolov5s_visdrone", {"input_size": 320, "width": 0.25})
    before = cfg.to_dict()
    resolve(cfg)
    assert cfg.to_dict() == before


def test_classes_loss_and_evaluator_follow_the_data(devkit):
    cfg = resolved("yolov5s_visdrone", data=str(devkit))
    assert values(cfg.model, "num_classes") == [20]
    assert cfg.model.bbox_head.loss_cls.loss_weight == pytest.approx(0.5 * 20 / 80)
    assert (cfg.train_dataloader.dataset.split, cfg.val_evaluator.type) == (
        "trainval",
        "VOC07Metric",
    )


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


def test_a_stock_configs_variables_are_not_settings(tmp_path):
    (tmp_path / "stock.py").write_text('_base_ = "mmdet::pascal_voc/ssd300_voc0712.py"\nwidth = 7')
    cfg = resolved(tmp_path / "stock.py", epochs=3)
    assert (values(cfg.val_dataloader, "scale"), cfg.train_cfg.max_epochs) == ([(300, 300)], 3)


def test_shipped_configs_by_name():
    assert find_config("rfpn_csma/yolov5s_visdrone.py") == find_config("yolov5s_visdrone")
    with pytest.raises(UserError, match="Did you mean yolov5s_visdrone"):
        find_config("yolov5_visdrone")
