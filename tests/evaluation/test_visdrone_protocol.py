"""Each rule of the official toolkit on literal rows, then all of them against a plain version."""

from dataclasses import replace

import numpy as np
import pytest

from mmdet_smallobj.core.boxes import to_xywh
from mmdet_smallobj.evaluation import visdrone
from mmdet_smallobj.formats import visdrone as files
from tests.helpers import random_scenes

CAR, FAR = (200, 200, 20, 20, 1, 4), (300, 10, 10, 10)
HIT = (200, 200, 20, 20, 0.5, 4)


@pytest.fixture
def score(tmp_path):
    def run(*images, size_wh=(400, 400)):
        records, results = [], []
        for labels, found in images:
            for name, rows in (("labels", labels), ("found", found)):
                text = "".join(",".join(map(str, row)) + ",0,0\n" for row in rows)
                (tmp_path / f"{name}.txt").write_text(text)
            records.append(replace(files.read_labels(tmp_path / "labels.txt"), size_wh=size_wh))
            results += files.read_results(tmp_path, ["found"])
        return visdrone.evaluate(records, results)

    return run


@pytest.mark.parametrize(
    "region, box, dropped",
    [
        ((11, 11, 9, 29), (15, 10, 10, 10), True),  # the mask is [10:20], so just half
        ((11, 11, 9, 29), (16, 10, 10, 10), False),
        ((11, 11, 9, 29), (15.49, 10, 10, 10), True),
        ((11, 11, 9, 29), (15.5, 10, 10, 10), False),  # halves round up
        ((11, 11, 9, 29), (15.1, 10, 10.5, 10), False),
        ((11, 11, 9, 29), (5, 10, 10, 10), True),  # the mask starts a pixel early
        ((0, 0, 0, 0), (0, 0, 0, 0), True),  # everything is raised to 1
        ((390, 1, 50, 50), (395, 5, 10, 10), True),
        ((390, 1, 50, 50), (396, 5, 10, 10), False),  # the mask ends with the image
    ],
)
def test_a_detection_that_a_region_half_covers_is_dropped(score, region, box, dropped):
    scores = score(([(*region, 0, 0), CAR], [(*box, 0.9, 4), HIT]))
    assert scores["AP"] == pytest.approx(100 if dropped else 50)


def test_a_covered_label_is_dropped_and_overlapping_regions_count_once(score):
    label, region = (10, 10, 10, 10, 1, 4), (11, 11, 2, 9, 0, 0)
    assert score(([region, region, label, CAR], [HIT]))["AP"] == pytest.approx(50)
    assert score(([region, (14, 11, 2, 9, 0, 0), label, CAR], [HIT]))["AP"] == pytest.approx(100)


def test_boxes_that_remain_are_not_rounded(score):
    labels = [(1, 1, 5, 5, 0, 0), (200, 200, 4, 4, 1, 4)]
    assert score((labels, [(200.4, 200, 4, 4, 1, 4)]))["AP"] == pytest.approx(70)  # IoU 0.818


def test_a_detection_on_others_is_a_false_positive(score):
    assert score(([(*FAR, 0, 11), CAR], [(*FAR, 0.9, 4), HIT]))["AP"] == pytest.approx(50)
    assert score(([(*FAR, 0, 11), CAR], [(*FAR, 0.9, 11), HIT]))["AP"] == pytest.approx(100)


def test_an_ignore_box_excuses_many_but_still_counts_as_an_object(score):
    inside = [(10, 10, 5, 5, 0.9, 4), (30, 30, 5, 5, 0.8, 4)]
    scores = score(([(0, 0, 100, 100, 0, 4), CAR], [*inside, HIT]))
    assert (scores["AP"], scores["AR500"]) == pytest.approx((50, 50))


@pytest.mark.parametrize("before, recalls", [(0, 4), (1, 3), (10, 2), (100, 1), (499, 1), (500, 0)])
def test_limits_take_rows_in_file_order_across_classes(score, before, recalls):
    scores = score(([CAR], [*[(*FAR, 0.01, 1)] * before, HIT]))
    assert [scores[f"AR{n}"] for n in (1, 10, 100, 500)] == [0] * (4 - recalls) + [100] * recalls
    assert scores["AP"] == pytest.approx(100 * bool(recalls))


def test_iou_has_no_plus_one_and_thresholds_are_inclusive(score):
    scores = score(([CAR], [(200, 200, 20, 15, 1, 4)]))
    assert (scores["AP"], scores["AP75"]) == pytest.approx((60, 100))
    assert score(([CAR], [(200, 200, 20, 9.9, 1, 4)]))["AP50"] == 0


def test_a_tie_goes_to_the_later_label(score):
    left, right = (8, 10, 10, 10, 1, 4), (12, 10, 10, 10, 1, 4)
    found = [(10, 10, 10, 10, 0.9, 4), (8, 10, 10, 10, 0.8, 4)]
    assert score(([left, right], found))["AP50"] == pytest.approx(100)
    assert score(([right, left], found))["AP50"] == pytest.approx(50)


def test_ap_is_the_whole_area_under_the_envelope(score):
    labels = [(x, 50, 10, 10, 1, 4) for x in (0, 20, 40, 60)]
    boxes = [labels[0][:4], FAR, labels[1][:4], labels[2][:4]]
    scores = score((labels, [(*box, 0.9 - i / 10, 4) for i, box in enumerate(boxes)]))
    assert (scores["AP"], scores["AR500"]) == pytest.approx((100 * (1 + 0.75 + 0.75) / 4, 75))


def test_classes_are_weighted_by_the_images_that_hold_them(score):
    scores = score(([CAR, (*FAR, 1, 1), (*FAR, 1, 1)], [HIT]), ([CAR], [HIT]))
    assert scores["AP"] == pytest.approx(200 / 3)
    assert scores["classes"] == pytest.approx({"pedestrian": 0, "car": 100})


def test_nothing_to_find_or_nothing_found(score):
    assert score(([CAR], []))["AP"] == score(([], [HIT]))["AP"] == score(([], []))["AP"] == 0


def plain_matches(record, found, label, threshold, limit):
    """(score, outcome) for one image and class, a detection at a time."""
    mask = np.zeros(record.size_wh[::-1])
    for x, y, w, h in to_xywh(record.regions).clip(1).astype(int):
        mask[y - 1 : y + h, x - 1 : x + w] = 1

    def kept(boxes):
        rows = to_xywh(boxes).clip(1).astype(int)
        return [
            i for i, (x, y, w, h) in enumerate(rows) if mask[y : y + h, x : x + w].sum() < w * h / 2
        ]

    objects = [i for i in kept(record.boxes) if record.labels[i] == label]
    guesses = [i for i in kept(found.boxes)[:limit] if found.labels[i] == label]
    taken, outcomes = set(), []
    for d in sorted(guesses, key=lambda i: -found.scores[i]):
        best, choice, excused = threshold, None, False
        for g in objects:
            a, b = found.boxes[d], record.boxes[g]
            shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
            own, other = np.prod(a[2:] - a[:2]), np.prod(b[2:] - b[:2])
            if record.ignored[g]:
                excused |= shared / own >= threshold
            elif g not in taken and shared / (own + other - shared) >= best:
                best, choice = shared / (own + other - shared), g
        taken.add(choice)
        if choice is not None or not excused:
            outcomes.append((found.scores[d], choice is not None))
    return len(objects), outcomes


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_a_plain_version(seed):
    records, results = random_scenes(seed)
    regions = np.array([[0, 20, 40, 60.0], [30, 50, 70, 80], [100, 100, 300, 130]])
    records = [replace(r, regions=regions[:i], size_wh=(150, 140)) for i, r in enumerate(records)]

    def plain(threshold, limit):
        rows = []
        for label in range(3):
            images = [
                plain_matches(*pair, label, threshold, limit)
                for pair in zip(records, results, strict=True)
            ]
            total = sum(n for n, _ in images)
            right = np.array([r for _, r in sorted(o for _, some in images for o in some)[::-1]])
            precision = right.cumsum() / np.arange(1, len(right) + 1)
            area = sum(precision[i:].max() for i in np.flatnonzero(right))
            rows.append((area / total, right.sum() / total, sum(n > 0 for n, _ in images)))
        rows = np.array(rows)
        return 100 * np.average(rows[:, :2], axis=0, weights=rows[:, 2])

    scores = visdrone.evaluate(records, results)
    whole, ten = (np.mean([plain(t / 100, n) for t in range(50, 100, 5)], 0) for n in (500, 10))
    assert (scores["AP"], scores["AR500"], scores["AR10"]) == pytest.approx((*whole, ten[1]))
