import cv2
import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from mmengine.registry import DATASETS
from mmengine.runner import Runner

from mmdet_smallobj import UserError
from mmdet_smallobj.data.transforms import RareDistortions
from mmdet_smallobj.engine.config import read_config, resolve

LOAD = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_bbox": True}]


@pytest.fixture(autouse=True)
def scope():
    with DefaultScope.overwrite_default_scope("mmyolo"):
        yield


@pytest.fixture
def messy(tmp_path):
    """A red image with a region, an ignore box, and each fault that the real labels have."""
    for folder in ("images", "annotations"):
        (tmp_path / "train" / folder).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "train/images/a.png"), np.full((64, 64, 3), (0, 0, 255), np.uint8))
    rows = ["0,0,32,32,0,0", "28,28,8,8,1,4", "28,28,8,8,1,4", "5,5,0,4,1,1", "40,0,8,8,0,2"]
    rows += ["60,60,10,10,1,5", "0,50,8,8,0,11"]
    (tmp_path / "train/annotations/a.txt").write_text("".join(f"{row},0,0,\n" for row in rows))
    return {"type": "VisDroneDataset", "data_root": str(tmp_path), "split": "train"}


def test_training_paints_what_is_ignored_and_repairs_the_boxes(messy):
    sample = DATASETS.build({**messy, "pipeline": LOAD})[0]
    assert sample["gt_bboxes"].tensor.tolist() == [[28, 28, 36, 36], [60, 60, 64, 64]]
    assert sample["gt_bboxes_labels"].tolist() == [3, 4]
    expected = np.zeros((64, 64), bool)
    expected[:32, :32] = expected[:8, 40:48] = True
    expected[28:36, 28:36] = False
    assert ((sample["img"] == 114).all(2) == expected).all()


def test_every_tile_of_a_mosaic_is_painted(messy):
    mosaic = {"type": "Mosaic", "img_scale": (64, 64), "center_ratio_range": (1, 1)}
    image = DATASETS.build({**messy, "pipeline": [*LOAD, {**mosaic, "pre_transform": LOAD}]})[0]
    assert (image["img"][10::64, 10::64] == 114).all() and (image["img"][50::64, 50::64, 2]).all()


def test_testing_leaves_the_image_and_labels_alone(messy):
    sample = DATASETS.build({**messy, "pipeline": LOAD, "test_mode": True})[0]
    assert (sample["img"][..., 2] == 255).all()
    assert len(sample["record"].boxes) == 5


def test_voc_learns_from_difficult_objects(devkit):
    settings = {"type": "VOCDevkitDataset", "data_root": devkit, "split": "trainval"}
    assert DATASETS.build({**settings, "pipeline": LOAD})[0]["gt_bboxes_labels"].tolist() == [6, 11]


def test_a_split_without_labels_cannot_be_trained_on(scenes):
    with pytest.raises(UserError, match="no labels to train on"):
        DATASETS.build({"type": "VisDroneDataset", "data_root": scenes, "split": "test-challenge"})


def test_augmentation_depends_on_seed_and_epoch_but_not_on_workers(scenes):
    def first_batch(seed, epoch, **options):
        cfg = resolve(read_config("yolov5s_visdrone", {"data": str(scenes), "input_size": 96}))
        options |= {"pin_memory": False, "persistent_workers": False, "batch_size": 2}
        loader = Runner.build_dataloader({"num_workers": 0, **cfg.train_dataloader} | options, seed)
        loader.sampler.set_epoch(epoch)
        return next(iter(loader))["inputs"]

    batch = first_batch(1, 3, num_workers=0)
    assert torch.equal(batch, first_batch(1, 3, num_workers=1, multiprocessing_context="spawn"))
    assert not torch.equal(batch, first_batch(1, 4, num_workers=0))
    assert not torch.equal(batch, first_batch(2, 3, num_workers=0))


def test_rare_distortions_blur_and_grey():
    np.random.seed(0)
    image = np.random.randint(256, size=(256, 256, 3), dtype=np.uint8)
    assert (RareDistortions(0)({"img": image})["img"] == image).all()
    distorted = RareDistortions(1)({"img": image})["img"].astype(int)
    assert np.ptp(distorted, axis=2).max() <= 2
    assert np.corrcoef(distorted[1:].ravel(), distorted[:-1].ravel())[0, 1] > 0.6
