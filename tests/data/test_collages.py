"""Crops and the mosaic. Each object is a patch of its own colour, so pixels tell where it went."""

import os
import pickle
import subprocess
import sys
import tempfile

import cv2
import numpy as np
import pytest
from mmengine import DefaultScope
from mmengine.registry import DATASETS
from mmyolo.datasets.transforms import YOLOv5HSVRandomAug

from mmdet_smallobj import UserError
from mmdet_smallobj.data.cache import ImageCache
from mmdet_smallobj.data.sampler import SeededSampler
from mmdet_smallobj.data.transforms import FastHSV
from mmdet_smallobj.engine.config import read_config, resolve
from tests.helpers import REPO

LOAD = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_bbox": True}]


@pytest.fixture(autouse=True)
def scope():
    np.random.seed(0)
    with DefaultScope.overwrite_default_scope("mmyolo"):
        yield


def write_frame(root, name, size_wh, objects):
    """Blue is 255 on an object, and green is 20 times its category."""
    image = np.zeros((*size_wh[::-1], 3), np.uint8)
    for x, y, w, h, category in objects:
        image[y : y + h, x : x + w] = (255, 20 * category, 0)
    for folder in ("images", "annotations"):
        (root / "train" / folder).mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(root / f"train/images/{name}.png"), image)
    rows = "".join(f"{x},{y},{w},{h},{int(c > 0)},{c},0,0\n" for x, y, w, h, c in objects)
    (root / f"train/annotations/{name}.txt").write_text(rows)


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)
    for name, (width, height) in enumerate([(384, 216), (200, 300), (256, 192), (260, 50)]):
        corners = [(x, y) for x in range(4, width - 40, 48) for y in range(6, height - 40, 48)]
        objects = [(*xy, *rng.integers(12, 36, 2), rng.integers(1, 11)) for xy in corners]
        write_frame(root, name, (width, height), objects)
    return root


def build(root, pipeline, **options):
    settings = {"type": "VisDroneDataset", "data_root": root, "split": "train"}
    return DATASETS.build({**settings, **options, "pipeline": pipeline})


def draws(dataset, count):
    for index in range(count):
        sample = dataset[index % len(dataset)]
        yield sample["img"], sample["gt_bboxes"].tensor.numpy(), sample["gt_bboxes_labels"]


@pytest.mark.parametrize(
    "step",
    [
        {"type": "ObjectCrops", "size": 128, "mosaic": 0},
        {"type": "ObjectCrops", "size": 160, "mosaic": 1, "zoom": (0.5, 2)},
        {"type": "ObjectCrops", "size": 192, "mosaic": 1, "nine": 1},
        {"type": "ObjectCrops", "size": 128, "turns": True, "zoom": (0.6, 0.8)},
        {"type": "ObjectCrops", "size": 512, "cache_gib": 0},
        {"type": "FastMosaic", "size": 320},
    ],
    ids=str,
)
def test_boxes_stay_on_their_objects(patches, step):
    checked, offsets = 0, []
    for image, boxes, labels in draws(build(patches, [step]), 60):
        assert image.shape == (step["size"], step["size"], 3)
        assert (boxes >= 0).all() and (boxes <= step["size"]).all()
        for box, label in zip(boxes, labels, strict=True):
            (x1, y1), (x2, y2) = np.ceil(box[:2] + 1.5).astype(int), (box[2:] - 1.5).astype(int)
            assert (np.abs(image[y1:y2, x1:x2] - np.array([255, 20 * (label + 1), 0])) < 10).all()
            checked += x2 > x1 and y2 > y1
            ring = image[max(y1 - 5, 0) : y2 + 5, max(x1 - 5, 0) : x2 + 5, 0].astype(float)
            if ring.shape == (y2 - y1 + 10, x2 - x1 + 10) and ring.sum() == ring[1:-1, 1:-1].sum():
                moments = cv2.moments(ring)
                centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
                offsets.append(centre + np.array([x1, y1]) - 5 - (box[:2] + box[2:]) / 2)
    assert checked > 100 and np.percentile(np.abs(offsets), 75) < 0.1


def test_boxes_survive_the_recipes_whole_pipeline(patches):
    dataset = DATASETS.build(
        resolve(read_config("aerial_n", {"data": str(patches)})).train_dataloader.dataset
    )
    for index in range(20):
        sample = dataset[index % len(dataset)]
        for x1, y1, x2, y2 in sample["data_samples"].gt_instances.bboxes.tensor.tolist():
            assert sample["inputs"][0, int((y1 + y2) / 2), int((x1 + x2) / 2)] > 100


def test_the_mosaic_is_mmyolos_given_the_same_random_numbers(patches, monkeypatch):
    affine = {"max_rotate_degree": 0, "max_shear_degree": 0, "border": (-192, -192)}
    mosaic = {"type": "Mosaic", "img_scale": (384, 384), "pre_transform": LOAD}
    stock = build(patches, [*LOAD, mosaic, {"type": "YOLOv5RandomAffine", **affine}])
    ours = build(patches, [{"type": "FastMosaic", "size": 384, "flip": 0}])
    uniform = np.random.uniform  # the stock step also draws its zero rotation and shear
    monkeypatch.setattr(np.random, "uniform", lambda a, b, *n: a if a == b else uniform(a, b, *n))
    monkeypatch.setattr("mmyolo.datasets.transforms.mix_img_transforms.random", Skipping())
    matched = 0
    for seed in range(40):
        samples = []
        for dataset in (stock, ours):
            np.random.seed(seed)
            samples.append(dataset[seed % 4])
        theirs, own = samples
        assert np.abs(theirs["img"].astype(int) - own["img"]).mean() < 2
        if len(theirs["gt_bboxes"]) == len(own["gt_bboxes"]):  # rounding may tip a sliver
            assert (theirs["gt_bboxes_labels"] == own["gt_bboxes_labels"]).all()
            assert own["gt_bboxes"].numpy() == pytest.approx(theirs["gt_bboxes"].numpy(), abs=1.5)
            matched += 1
    assert matched >= 34


class Skipping:
    """numpy.random, without the draw that decides whether a certain mosaic happens."""

    randint = staticmethod(np.random.randint)

    def uniform(self, low, high):
        return 0 if (low, high) == (0, 1) else np.random.uniform(low, high)


@pytest.mark.parametrize("seed", range(6))
def test_hsv_is_mmyolos(seed):
    image = np.full((64, 64, 3), 114, np.uint8)
    image[seed:50, 7 : 59 + seed] = np.random.randint(256, size=(50 - seed, 52 + seed, 3))
    before, results = image.copy(), []
    for step in (FastHSV(), YOLOv5HSVRandomAug()):
        np.random.seed(seed)
        results.append(step({"img": image})["img"].astype(int))
    errors = np.abs(results[0] - results[1])
    assert errors.mean() < 0.4 and errors.max() <= 10  # one step of hue
    assert (image == before).all() and np.abs(results[0] - image).mean() > 2


@pytest.mark.parametrize("balance, expected", [(0, 1 / 17), (0.5, 1 / 5), (1, 1 / 2)])
def test_rare_classes_are_drawn_more_often(tmp_path, balance, expected):
    write_frame(tmp_path, "common", (400, 64), [(24 * i, 20, 8, 8, 1) for i in range(16)])
    write_frame(tmp_path, "rare", (400, 64), [(200, 20, 8, 8, 2)])
    step = {"type": "ObjectCrops", "size": 32, "background": 0, "mosaic": 0, "balance": balance}
    rare = [1 in labels for _, _, labels in draws(build(tmp_path, [step]), 600)]
    assert np.mean(rare) == pytest.approx(expected, abs=0.05)


def test_an_object_larger_than_a_crop_is_shown_whole(tmp_path):
    write_frame(tmp_path, "a", (600, 400), [(100, 100, 400, 100, 9)])
    step = {"type": "ObjectCrops", "size": 64, "background": 0, "mosaic": 0}
    for _, boxes, _ in draws(build(tmp_path, [step]), 10):
        assert boxes[0, 2:] - boxes[0, :2] == pytest.approx([64, 16])


def test_a_cut_object_is_labelled_only_if_enough_shows(tmp_path):
    write_frame(tmp_path, "a", (120, 120), [(45, 45, 30, 30, 4)])
    step = {"type": "ObjectCrops", "size": 48, "background": 1, "mosaic": 0, "zoom": (1, 1)}
    shown = {True: [], False: []}
    for image, boxes, _ in draws(build(tmp_path, [step]), 300):
        shown[len(boxes) > 0].append(image[..., 0].sum() / 255 / 900)
    assert 0.3 < max(shown[False]) < 0.44 and 0.36 < min(shown[True]) < 0.5


@pytest.mark.parametrize("kind", ["ObjectCrops", "FastMosaic"])
def test_ignored_regions_are_painted_and_empty_data_is_background(tmp_path, kind):
    write_frame(tmp_path, "a", (64, 64), [(0, 0, 64, 64, 0)])
    write_frame(tmp_path, "b", (64, 64), [(0, 0, 9, 9, 1)])
    for image, boxes, _ in draws(build(tmp_path, [{"type": kind, "size": 32}], indices=1), 4):
        assert (image == 114).all() and boxes.shape == (0, 4)


def test_a_mosaic_works_inside_mixup(patches):
    mosaic = {"type": "FastMosaic", "size": 96}
    sample = build(patches, [mosaic, {"type": "YOLOv5MixUp", "pre_transform": [mosaic]}])[0]
    assert set(np.unique(sample["img"][..., 2])) - {0, 114}


def test_a_new_run_sees_an_edited_image(tmp_path):
    step = {"type": "ObjectCrops", "size": 32}
    for category in (1, 2):
        write_frame(tmp_path, "a", (64, 64), [(0, 0, 64, 64, category)])
        assert build(tmp_path, [step])[0]["img"][..., 1].min() == 20 * category


def test_a_broken_image_is_named(tmp_path):
    write_frame(tmp_path, "a", (64, 64), [(0, 0, 9, 9, 1)])
    dataset = build(tmp_path, [{"type": "ObjectCrops", "size": 32}])
    (tmp_path / "train/images/a.png").write_text("no picture")
    with pytest.raises(UserError, match=r"a\.png cannot be read"):
        dataset[0]


def test_the_sampler_repeats_images_with_other_seeds():
    indices = list(SeededSampler(range(3), repeats=2, seed=0))
    assert sorted(indices) == [0, 0, 1, 1, 2, 2] and len({i.seed for i in indices}) == 6


def filled(index):
    return np.full((4, 5, 3), index + 1, np.uint8)


def test_the_cache_is_bounded_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cache, loads = ImageCache(np.array([[5, 4]] * 4), limit=150), []
    for index in [0, 1, 2, 3] * 2:
        assert (cache.get(index, lambda i: loads.append(i) or filled(i)) == filled(index)).all()
    assert loads == [0, 1, 2, 3, 2, 3] and not list(tmp_path.iterdir())


def test_a_full_disk_only_costs_time(monkeypatch):
    cache = ImageCache(np.array([[5, 4]]), limit=1000)
    monkeypatch.setattr(os, "pwrite", lambda descriptor, data, start: 7)
    assert all((cache.get(0, filled) == 1).all() for _ in range(2))


def test_a_copy_sent_to_a_worker_shares_the_pixels():
    cache = ImageCache(np.array([[5, 4]] * 2), limit=1000)
    pickle.loads(pickle.dumps(cache)).get(1, filled)
    assert (cache.get(1, None) == 2).all()


@pytest.mark.slow
def test_ranks_share_the_pixels(tmp_path):
    (tmp_path / "ranks.py").write_text(
        "import numpy as np, torch.distributed as dist\n"
        "from mmdet_smallobj.data.cache import ImageCache\n"
        "dist.init_process_group('gloo')\n"
        "cache, rank = ImageCache(np.array([[5, 4]] * 2), 1000), dist.get_rank()\n"
        "cache.get(rank, lambda i: np.full((4, 5, 3), 7 + i, np.uint8))\n"
        "dist.barrier()\n"
        "assert (cache.get(1 - rank, None) == 8 - rank).all()\n"
        "dist.destroy_process_group()\n"
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*launch, tmp_path / "ranks.py"], check=True, cwd=REPO)
