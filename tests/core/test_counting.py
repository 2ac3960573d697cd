import numpy as np
import pytest

from mmdet_smallobj.core.counting import count_objects, one_box_each
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.core.thresholds import Thresholds
from mmdet_smallobj.evaluation.diagnosis import diagnose
from mmdet_smallobj.evaluation.thresholds import choose_thresholds

PERSON, BICYCLE, CAR, VAN = range(4)


def guesses(*rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int))


@pytest.mark.parametrize(
    "first, second, kept",
    [
        pytest.param((0, 0, 40, 20, 0.6, CAR), (1, 0, 41, 21, 0.5, VAN), [0], id="a car and a van"),
        pytest.param(
            (0, 0, 10, 20, 0.6, PERSON), (0, 6, 10, 26, 0.5, BICYCLE), [0, 1], id="a rider"
        ),
        pytest.param(
            (0, 0, 10, 20, 0.6, PERSON), (4, 0, 14, 20, 0.5, PERSON), [0, 1], id="neighbours"
        ),
        pytest.param((0, 0, 40, 20, 0.6, CAR), (2, 2, 18, 18, 0.5, CAR), [0], id="a car's front"),
        pytest.param(
            (0, 0, 400, 200, 0.6, VAN), (9, 9, 50, 99, 0.5, PERSON), [0, 1], id="by a van"
        ),
        pytest.param((9, 9, 50, 99, 0.55, PERSON), (0, 0, 2200, 900, 0.5, CAR), [1], id="a mirror"),
        pytest.param(
            (9, 9, 50, 99, 0.8, CAR), (0, 0, 2200, 900, 0.5, CAR), [0, 1], id="a sure car"
        ),
    ],
)
def test_an_object_gets_one_box(first, second, kept):
    found = guesses(first, second)
    assert one_box_each(found).scores.tolist() == found.scores[kept].tolist()


def test_each_class_has_its_own_threshold():
    found = guesses(
        (0, 0, 9, 9, 0.4, CAR), (20, 0, 29, 9, 0.3, PERSON), (40, 0, 49, 9, 0.1, PERSON)
    )
    thresholds = Thresholds((0.2, 0.2, 0.5, 0.5), "validation")
    assert count_objects(found, thresholds).scores.tolist() == [0.3]
    assert not len(count_objects(guesses(), thresholds))


def survey(rng, images=40):
    """Each image has 30 people, 20 cars and rarely a van. A third of the people are never found."""
    records, results = [], []
    for index in range(images):
        labels = np.repeat([PERSON, CAR, VAN], [30, 20, index % 4 == 0])
        corners = np.column_stack([20.0 * np.arange(len(labels)), np.zeros(len(labels))])
        boxes = np.hstack([corners, corners + 10])
        records.append(Record(str(index), None, None, boxes, labels, labels < 0))
        true = np.where(labels == PERSON, rng.uniform(0.15, 0.5, len(labels)), 0.9)
        true[:10] = 0
        false = np.where(labels == PERSON, rng.uniform(0, 0.3, len(labels)), 0.5)
        found = Detections(
            np.vstack([boxes, boxes + [0, 50] * 2]), np.append(true, false), np.tile(labels, 2)
        )
        results.append(found.best_first())
    return records, results


def test_thresholds_make_the_counts_of_other_images_right():
    rng = np.random.default_rng(0)
    thresholds = choose_thresholds(*survey(rng), classes=4)
    assert thresholds.values[CAR] == pytest.approx(0.7)  # halfway between true and false cars
    assert thresholds.values[VAN] == thresholds.values[BICYCLE] < 0.5  # too rare for their own
    records, results = survey(rng)
    found = diagnose(records, [count_objects(rows, thresholds) for rows in results], 4)
    people, cars = found.tally(40, PERSON), found.tally(40, CAR)
    assert abs(people.total_error) < 0.15
    assert (cars.precision, cars.recall, cars.median_error) == (1, 1, 0)


def test_a_model_that_finds_nothing_gets_no_thresholds():
    records, results = survey(np.random.default_rng(0), images=2)
    assert (
        choose_thresholds(records, [found[found.boxes[:, 1] > 0] for found in results], 4) is None
    )
