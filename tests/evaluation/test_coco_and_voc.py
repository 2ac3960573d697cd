import numpy as np
import pytest
from mmdet.evaluation import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.evaluation import coco, voc
from mmdet_smallobj.formats.voc import CLASSES
from tests.helpers import random_scenes


@pytest.mark.parametrize("seed", range(3))
def test_coco_agrees_with_pycocotools_at_500_detections(seed):
    records, results = random_scenes(seed, images=5, classes=2, objects=200, guesses=900)
    truth = COCO()
    truth.dataset = {"info": {}, **coco.ground_truth(records, 2)}
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(coco.result_rows(results, 2)), "bbox")
    reference.params.maxDets = [1, 100, 500]
    reference.evaluate()
    reference.accumulate()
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
    mean, rows = eval_map(
        found, labels, logger="silent", nproc=1, use_legacy_coordinate=True, eval_mode="11points"
    )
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
