"""Crops from more images than the cache holds. Each image is filled with its own number."""

import tempfile
from collections import Counter
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
from mmengine.registry import DATASETS

from mmdet_smallobj.data import cache, collage
from mmdet_smallobj.data.rotation import Rotation
from mmdet_smallobj.data.sampler import SeededSampler

IMAGES, SIDE = 80, 320


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for folder in ("images", "annotations"):
        (root / "train" / folder).mkdir(parents=True)
    for number in range(IMAGES):
        image = np.full((SIDE, SIDE, 3), (number, 0, 0), np.uint8)
        image[100:110, 2 * number : 2 * number + 10, 1] = 255
        cv2.imwrite(str(root / f"train/images/{number}.png"), image)
        (root / f"train/annotations/{number}.txt").write_text(f"{2 * number},100,10,10,1,4,0,0\n")
    return root


def crops_of(root):
    tenth = IMAGES * SIDE**2 * 3.1 / 10 / 2**30
    step = {"type": "ObjectCrops", "size": 32, "mosaic": 0, "zoom": (1, 1), "cache_gib": tenth}
    settings = {"data_root": root, "split": "train", "pipeline": [step]}
    return DATASETS.build({"type": "VisDroneDataset", **settings})


def test_ten_times_the_cache_is_decoded_once_a_pass_and_all_of_it_is_used(photos, monkeypatch):
    decoded, read = [], collage.read_record
    monkeypatch.setattr(collage, "read_record", lambda r, b: decoded.append(r.name) or read(r, b))
    dataset, seen = crops_of(photos), Counter()
    for index in SeededSampler(dataset, repeats=25, seed=0):
        sample = dataset[index]
        seen[sample["img"][0, 0, 0]] += 1
        for x1, y1, x2, y2 in sample["gt_bboxes"].tensor.round().int().tolist():
            assert sample["img"][y1:y2, x1:x2, 1].mean() > 200
    assert len(seen) == IMAGES and max(seen.values()) < 2 * 25
    assert len(decoded) <= IMAGES + 8  # where 1,800 of the 2,000 windows would miss a fixed cache


def test_a_sample_does_not_depend_on_those_made_before_it(photos):
    dataset = crops_of(photos)
    indices = list(SeededSampler(dataset, repeats=5, seed=0))
    in_order = [dataset[index]["img"] for index in indices]
    resumed = crops_of(photos)
    for place in (399, 7, 250):
        assert (resumed[indices[place]]["img"] == in_order[place]).all()


def test_an_image_that_is_replaced_while_it_is_drawn_is_drawn_again():
    rotation, drawn = Rotation(np.full((9, 2), 4), 3, limit=200, crop=2), []

    def load(index):
        return np.full((4, 4, 3), index, np.uint8)

    def draw_beside_another_worker(image):
        if not drawn:
            rotation.use(rival, later, load, lambda image: None)
        drawn.append(image.max())

    later = rotation._slots * rotation._samples_a_turn  # when the first slot has its next image
    first, rival = rotation.pool(0)[0], rotation.pool(later)[0]
    rotation.use(first, 0, load, lambda image: None)
    rotation.use(first, 0, load, draw_beside_another_worker)
    assert drawn == [rival, first]


@pytest.mark.parametrize("system, expected", [("tmpfs", 1000), ("ext4", 5000)])
def test_a_folder_in_memory_gets_a_quarter_of_the_free_memory(
    system, expected, tmp_path, monkeypatch
):
    mounts = [("/", "tmpfs"), (str(tmp_path.resolve()), system), ("/elsewhere", "ext4")]
    mounts = [SimpleNamespace(mountpoint=point, fstype=kind) for point, kind in mounts]
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=4000))
    assert cache.room(5000) == expected
