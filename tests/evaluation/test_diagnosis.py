from dataclasses import replace

import numpy as np
import pytest

from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.evaluation import coco
from mmdet_smallobj.evaluation.diagnosis import KINDS, diagnose
from tests.helpers import random_scenes


@pytest.fixture
def found():
    objects = [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 63, 3], [0, 50, 50, 99]]
    record = Record("a", None, None, np.array(objects, float), np.array([0, 0, 1, 1, 0]))
    rows = np.array(
        [
            [0, 0, 10, 10, 0.9, 0],  # right
            [0, 0, 10, 9, 0.8, 0],  # duplicate
            [20, 0, 30, 10, 0.7, 1],  # wrong class
            [40, 0, 50, 4, 0.6, 1],  # loose
            [80, 80, 90, 90, 0.5, 1],  # background
            [5, 60, 10, 70, 0.95, 0],  # within the crowd, so neither right nor wrong
            [60, 0, 63, 3, 0.1, 1],  # right, at a low score
        ]
    )
    record = replace(record, ignored=np.arange(5) == 4)
    return diagnose([record], [Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int))], 2)


def test_one_error_of_each_kind(found):
    kinds = ["right", "duplicate", "wrong class", "loose box", "background", "right"]
    assert [KINDS[kind] for kind in found.kinds] == kinds
    assert found.counts(0.5, images=1).tolist() == [[1] * 6]
    assert found.marked(0, 0.5).boxes[-1].tolist() == [60, 0, 63, 3]


def test_confusion_recall_by_size_and_the_best_threshold(found):
    assert found.confusion(0.5).tolist() == [[1, 1, 0], [0, 0, 2], [1, 2, 0]]
    assert found.by_size(0.5)[:, :3].tolist() == [[1, 0, 3], [0, 0, 1], [1, 0, 1]]
    assert found.best_f1(0) == pytest.approx((0.9, 2 / 3, 1, 0.5))
    assert found.best_f1(1) == pytest.approx((0.1, 1 / 3, 0.25, 0.5))


@pytest.mark.parametrize("seed", range(4))
def test_curves_give_cocos_ap50_and_every_object_is_counted_once(seed):
    records, results = random_scenes(seed)
    records = [record.only(~record.ignored) for record in records]
    found, samples = diagnose(records, results, 3), []
    for label in range(3):
        _, precision, recall = found.curve(label)
        samples += [precision[recall >= point].max(initial=0) for point in np.linspace(0, 1, 101)]
    expected = coco.evaluate(records, results, 3, 500)["AP50"]
    assert 100 * np.mean(samples) == pytest.approx(expected, abs=0.05)
    table = found.confusion(0.3)
    assert table[:3].sum(1).tolist() == np.bincount(found.labels).tolist()
    assert table[:, :3].sum() == sum((rows.scores >= 0.3).sum() for rows in results)


def test_the_limit_on_detections_grows_with_the_objects():
    corners = 10.0 * np.argwhere(np.ones((30, 30)))
    boxes, labels = np.hstack([corners, corners + 8]), np.zeros(900, int)
    record = Record("a", None, None, boxes, labels, labels > 0)
    scores = coco.evaluate_by_class([record], [Detections(boxes, np.ones(900), labels)], "ab")
    assert (scores["AP"], scores["AR1000"], scores["classes"]) == (100, 100, {"a": 100})
