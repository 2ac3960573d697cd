from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
import torch
from mmengine.registry import DATASETS
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import mmdet_smallobj as so
import mmdet_smallobj.register
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.engine.derived import with_data
from mmdet_smallobj.errors import UserError
from mmdet_smallobj.evaluation import points
from mmdet_smallobj.evaluation.metrics import DenseCocoMetric, PointMetric, thresholds_from
from mmdet_smallobj.formats.dataset import open_dataset
from tests.orthos import HALF, save_layer, save_ortho, spots, squares


def labelled(xy, labels=None, **fields):
    labels = np.zeros(len(xy), int) if labels is None else labels
    boxes = np.tile(np.reshape(xy, (-1, 2)), 2).astype(float)
    return Record("a", None, (100, 100), boxes, labels, np.zeros(len(xy), bool), **fields)


def guessed(xy, scores=None, labels=None):
    record = labelled(xy, labels)
    return Detections(record.boxes, np.ones(len(xy)) if scores is None else scores, record.labels)


def crowds(seed, classes=2):
    rng, records, results = np.random.default_rng(seed), [], []
    for count in (0, 1, 60, 120):
        xy, labels = rng.uniform(0, 100, (count, 2)), rng.integers(classes, size=count)
        records.append(labelled(xy, labels))
        xy = np.vstack([xy + rng.normal(0, 3, xy.shape), rng.uniform(0, 100, (40, 2))])
        scores = np.append(rng.uniform(0.2, 1, count), rng.uniform(0, 0.5, 40))
        results.append(guessed(xy, scores, np.append(labels, rng.integers(classes, size=40))))
    return records, results


def dense_matches(records, results, distance, thresholds):
    """The matched distances, from the whole matrix of each image."""
    gaps = []
    for record, found in zip(records, results, strict=True):
        found = found[found.scores > np.take(thresholds, found.labels)]
        cost = cdist(found.boxes[:, :2], record.boxes[:, :2])
        cost[(cost > distance) | (found.labels[:, None] != record.labels)] = 1e6
        gaps += [gap for gap in cost[linear_sum_assignment(cost)] if gap < 1e6]
    return np.array(gaps)


@pytest.mark.parametrize(("seed", "distance"), [(0, 4), (1, 9), (2, 25)])
def test_scores_equal_those_of_a_dense_assignment(seed, distance):
    (records, results), thresholds = crowds(seed), (0.3, 0.45)
    scores = points.evaluate(records, results, "ab", distance, thresholds)
    gaps = dense_matches(records, results, distance, thresholds)
    found = sum((each.scores > np.take(thresholds, each.labels)).sum() for each in results)
    assert next(iter(scores)) == "F"
    assert scores["F"] == pytest.approx(200 * len(gaps) / (found + 181))
    assert scores["precision"] == pytest.approx(100 * len(gaps) / found)
    assert scores["recall"] == pytest.approx(100 * len(gaps) / 181)
    assert scores["count_error"] == pytest.approx(100 * (found - 181) / 181)
    assert scores["RMSE_px"] == pytest.approx(np.sqrt(np.mean(gaps**2)))


def test_ap_is_the_area_under_the_largest_matchings_curve():
    records, results = crowds(3, classes=1)
    ranked = np.sort(np.concatenate([found.scores for found in results]))[::-1]
    right = np.array([len(dense_matches(records, results, 8, [s - 1e-12])) for s in ranked])
    best_later = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
    expected = 100 * (np.diff(right, prepend=0) * best_later).sum() / 181
    assert points.evaluate(records, results, "a", 8)["AP"] == pytest.approx(expected)


def test_a_hundred_thousand_points_on_one_image():
    xy = spots((7000, 7000), step=22).astype(float)
    scores = points.evaluate([labelled(xy)], [guessed(xy + 0.6)], "a", 1, ())
    assert len(xy) > 99_000 and scores["F"] == 100


def test_nothing_is_wrong_on_unlabelled_ground_or_by_a_point_to_ignore():
    record = labelled([(10, 10)], regions=np.array([(50, 0, 100, 100), (30, 30, 30, 30)], float))
    found = guessed([(11, 10), (60, 60), (32, 31), (30, 80)])
    scores = points.evaluate([record], [found], "a", 5, ())
    assert (scores["precision"], scores["recall"]) == (50, 100)


def test_the_default_distance_is_half_the_spacing_within_limits():
    for spacing, distance in ((3, 4), (30, 15), (900, 50)):
        record = labelled([(0, 0), (spacing, 0)])
        assert points.evaluate([record], [guessed([])], "a")["distance_px"] == distance
    for wrong in ("6 feet", 0, "nan"):
        with pytest.raises(UserError, match="pixels, as in 10, or metres"):
            PointMetric(wrong)


def test_metres_follow_the_ground_resolution(tmp_path):
    record, found = labelled([(20, 20), (70, 20)]), guessed([(20, 31), (70, 33)])
    with pytest.raises(UserError, match="not georeferenced"):
        points.evaluate([record], [found], "a", "6m")
    record = replace(record, image=save_ortho(tmp_path / "a.tif", (100, 100), []))
    scores = points.evaluate([record], [found], "a", "6 m", ())
    assert (scores["F"], scores["distance_m"]) == (50, 6)
    assert scores["RMSE_m"] == pytest.approx(5.5, abs=0.01)


def run(metric, records, results, classes):
    metric.dataset_meta = {"classes": classes}
    for record, found in zip(records, results, strict=True):
        columns = {"bboxes": found.boxes, "scores": found.scores, "labels": found.labels}
        predicted = {name: torch.from_numpy(values) for name, values in columns.items()}
        metric.process(None, [{"record": record, "pred_instances": predicted}])
    return metric.evaluate(len(records))


def test_a_validation_scores_at_the_thresholds_that_it_then_hands_over():
    records, results = crowds(4)
    scores = run(metric := PointMetric(6), records, results, "ab")
    chosen = thresholds_from(SimpleNamespace(metrics=[metric])).values
    assert next(iter(scores)) == "points/F" and abs(scores["points/count_error"]) <= 10
    assert run(PointMetric(6, chosen), records, results, "ab") == scores
    assert run(PointMetric(6, [0.9, 0.9]), records, results, "ab")["points/recall"] < 20


@pytest.mark.parametrize("kind", [shapely.points, squares])
def test_results_for_a_whole_ortho_are_scored_on_its_blocks(tmp_path, kind):
    root, size = tmp_path / "data", (1500, 1100)
    xy = spots(size)
    xy = np.vstack([xy[abs(xy[:, 0] - 750) > 20], [(749, 100), (749, 800)]])
    save_ortho(root / "ortho.tif", size, xy)
    save_layer(root / "trees.gpkg", kind(xy))
    # Those by the edge are found with their centres across it.
    half, found = HALF * (kind is squares), np.add(xy, (1.5, 0))
    rows = [f"ortho.tif,{x - half},{y - half},{x + half},{y + half},trees,0.9" for x, y in found]
    file = tmp_path / "detections.csv"
    file.write_text("\n".join(["image,xmin,ymin,xmax,ymax,label,score", *rows]))
    headline = "AP50" if kind is squares else "F"
    scores = so.score(root, file, split="all", report=tmp_path / "errors.html")
    assert scores[headline] == 100
    assert "4 blocks and" in (tmp_path / "errors.html").read_text()
    assert so.score(root, file, split="train:held-out")[headline] > 97

    held = open_dataset(root).read("train:held-out")
    results = [Detections(r.boxes, np.full(len(r.boxes), 0.9), r.labels) for r in held]
    metric = DenseCocoMetric if kind is squares else PointMetric
    run(metric(results_dir=str(tmp_path / "test")), held, results, ["trees"])
    assert so.score(root, tmp_path / "test", split="train:held-out")[headline] == 100


@pytest.mark.parametrize("kind", [shapely.points, squares])
@pytest.mark.parametrize("name", ["detections.gpkg", "detections.geojson"])
def test_a_layer_of_results_is_scored_on_the_raster_that_it_names(tmp_path, kind, name):
    years = {"a": spots((300, 300), seed=1), "b": spots((300, 300), seed=2)}
    for year, xy in years.items():
        save_ortho(tmp_path / f"data/{year}.tif", (300, 300), xy)
        save_layer(tmp_path / f"data/{year}.gpkg", kind(xy))
    sources = np.repeat(["in/a.tif", "in/b.tif"], 16).astype(object)
    columns = {"class": np.full(32, "tree", object), "score": np.full(32, 0.5)}
    shapes, headline = kind(np.vstack([*years.values()])), "AP" if kind is squares else "F"
    save_layer(tmp_path / "found" / name, shapes, "EPSG:4326", source=sources, **columns)
    assert so.score(tmp_path / "data", tmp_path / "found", split="all")[headline] == 100
    file = save_layer(tmp_path / name, shapes, **columns)  # on both years, for want of a source
    assert 40 < so.score(tmp_path / "data", file, split="all")[headline] < 90


def test_another_counters_table_needs_only_its_points(tmp_path):
    save_ortho(tmp_path / "data/a.tif", (200, 200), xy := spots((200, 200)))
    save_layer(tmp_path / "data/birds.geojson", shapely.points(xy))
    rows = [f"a.tif,{x + 3},{y + 4}" for x, y in xy[1:]]
    (tmp_path / "found.csv").write_text("\n".join(["image,x,y", *rows]))
    scores = so.score(tmp_path / "data", tmp_path / "found.csv", match_distance="6")
    assert (scores["precision"], scores["RMSE_px"]) == (100, pytest.approx(5))
    assert scores["recall"] == pytest.approx(100 - 100 / len(xy))


def test_the_options_for_layers_reach_a_runs_datasets_and_metrics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_ortho(tmp_path / "data/a.tif", (600, 600), xy := spots((600, 600)))
    save_layer(tmp_path / "data/clicks.gpkg", shapely.points(xy), kind=xy[:, 0] % 2)
    save_layer(tmp_path / "west.geojson", [shapely.box(0, 0, 300, 600)])
    options = {"class_column": "kind", "aoi": "west.geojson", "match_distance": "2m"}
    cfg = with_data(read_config("aerial_n", {"data": "data", **options}))
    monkeypatch.chdir(tmp_path / "data")
    assert cfg.val_evaluator == cfg.test_evaluator == {"type": "PointMetric", "distance": "2m"}
    dataset = DATASETS.build({**cfg.val_dataloader.dataset, "pipeline": []})
    assert dataset.metainfo["classes"] == ("0", "1")
    assert max(dataset.get_data_info(i)["record"].window[2] for i in range(len(dataset))) <= 300


def test_inspect_says_what_the_imagery_is_and_counts_each_object_once(tmp_path):
    save_ortho(tmp_path / "data/a.tif", (1100, 600), xy := spots((1100, 600), 45), bands=5)
    save_layer(tmp_path / "data/cars.gpkg", squares(xy))
    found = so.inspect(tmp_path / "data", aoi="all", out=tmp_path / "out")
    assert (found.faults, found.objects) == ([], {"default": {"cars": len(xy)}})
    assert found.imagery[0].endswith("band 4, band 5; 8 bits; 0.5 m a pixel")
    assert "--aoi all" in found.command and (tmp_path / "out/samples.jpg").exists()
