import tracemalloc
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from unittest import mock

import numpy as np
import pytest
from mmdet.evaluation import eval_map

from benchmarks.coco_reference import with_pycocotools
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.evaluation import coco, protocols, voc
from mmdet_smallobj.formats.voc import CLASSES
from tests.helpers import random_scenes


@pytest.mark.parametrize("seed", range(3))
def test_coco_agrees_with_pycocotools_at_500_detections(seed):
    records, results = random_scenes(seed, images=5, classes=2, objects=200, guesses=900)
    if seed:  # many equal scores, in images that are not in the order of their ids
        results = [Detections(f.boxes, f.scores.round(1), f.labels) for f in results]
        records = [replace(r, id=i) for r, i in zip(records, (9, 2, 7, 30, 4), strict=True)]
    reference = with_pycocotools(records, results, 2, [1, 100, 500])
    reference.summarize()
    table = reference.eval["precision"][..., 0, 2]
    keys = ("AP50", "AP75", "AP_small", "AP_medium", "AP_large", "AR500")
    expected = dict(zip(keys, 100 * reference.stats[[1, 2, 3, 4, 5, 8]], strict=True))
    expected = {key: value for key, value in expected.items() if value >= 0}
    expected["AP"] = 100 * table[table >= 0].mean()
    assert coco.evaluate(records, results, 2, 500) == pytest.approx(expected)
    assert expected["AP"] > 100 * reference.stats[0]  # which stops at 100 detections


@pytest.mark.parametrize("seed", range(4))
def test_voc_agrees_with_mmdet(seed):
    records, results = random_scenes(seed)
    inclusive = np.array([0, 0, 1, 1])
    labels = [
        {
            "bboxes": r.boxes[~r.ignored] - inclusive,
            "labels": r.labels[~r.ignored],
            "bboxes_ignore": r.boxes[r.ignored] - inclusive,
            "labels_ignore": r.labels[r.ignored],
        }
        for r in records
    ]
    found = [
        [np.column_stack([f.boxes - inclusive, f.scores])[f.labels == c] for c in range(3)]
        for f in results
    ]
    options = {"logger": "silent", "use_legacy_coordinate": True, "eval_mode": "11points"}
    # A spawned worker could not import mmdet, and other tests may have set that start method.
    with mock.patch("mmdet.evaluation.functional.mean_ap.Pool", ThreadPool):
        mean, rows = eval_map(found, labels, nproc=1, **options)
    scores = voc.evaluate(records, results)
    assert scores["mAP"] == pytest.approx(100 * mean, abs=1e-3)
    expected = {name: 100 * row["ap"] for name, row in zip(CLASSES, rows, strict=False)}
    assert scores["classes"] == pytest.approx(expected, abs=1e-3)


def test_the_small_subset_is_images_with_a_small_object_that_is_not_difficult():
    def image(side, difficult, found):
        boxes, labels = np.array([[0, 0, side, 32.0]]), np.array([0])
        detections = Detections(boxes, np.array([0.9]), labels)[:found]
        return Record("", None, None, boxes, labels, np.array([difficult])), detections

    records, results = zip(image(31, False, 1), image(32, False, 0), image(9, True, 1), strict=True)
    scores = voc.evaluate(records, results)
    assert scores["mAP"] == pytest.approx(600 / 11)
    assert scores["small_subset"] == {"mAP": 100, "images": 1}


@pytest.mark.parametrize("protocol", ["coco", "voc", "visdrone"])
def test_a_crowded_image_is_scored_in_little_memory(protocol):
    corners = 12.0 * np.mgrid[:150, :200].reshape(2, -1).T
    boxes, labels = np.hstack([corners, corners + 10]), np.zeros(30_000, int)
    record = Record("a", None, None, boxes, labels, labels > 0)
    tracemalloc.start()
    scores = protocols.score(
        protocol, [record], [Detections(boxes, np.ones(30_000), labels)], ["x"]
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20  # one table of all pairs would take 900 MB
    assert scores.get("coco", scores)["mAP" if protocol == "voc" else "AP"] == pytest.approx(
        100 * 2 / 101 if protocol == "visdrone" else 100  # VisDrone counts only 500 rows
    )


@pytest.mark.parametrize("protocol", ["coco", "voc"])
def test_a_detection_on_an_ignored_region_is_neither_right_nor_wrong(protocol):
    boxes, labels = np.array([[50, 50, 60, 60], [10, 10, 20, 20.0]]), np.zeros(2, int)
    record = Record("a", None, (99, 99), boxes[1:], labels[1:], np.zeros(1, bool), boxes[:1])
    found = Detections(boxes, np.array([0.9, 0.8]), labels)
    assert next(iter(protocols.score(protocol, [record], [found], ["x"]).values())) == 100
