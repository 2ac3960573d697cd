import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from mmdet_smallobj.cli import main
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.evaluation import protocols
from mmdet_smallobj.experiments import resampling
from mmdet_smallobj.experiments.resampling import independent_groups, resample
from mmdet_smallobj.experiments.statistics import Bootstrap, difference
from mmdet_smallobj.formats.layout import Layout
from tests.helpers import REPO, random_scenes

LAYOUT = Layout(("a", "b", "c"), {})


def flights(count, frames):
    names = [f"{i:07}_{100 * j:05}_d_{frames * i + j:07}" for i, j in np.ndindex(count, frames)]
    return [Record(name, None, None) for name in names]


def test_the_frames_of_a_sequence_are_drawn_together():
    groups, unit = independent_groups(flights(12, 3), LAYOUT)
    assert (groups, unit) == (np.arange(36).reshape(12, 3).tolist(), "whole sequences")


def test_a_few_long_sequences_are_cut_into_runs():
    groups, unit = independent_groups(flights(2, 60), LAYOUT)
    assert (groups, unit) == (np.arange(120).reshape(12, 10).tolist(), "runs of 10 frames")


def test_a_benchmarks_images_are_drawn_singly():
    layout = replace(LAYOUT, benchmark=("trainval", "test"))
    assert independent_groups(flights(12, 3), layout)[0] == [[i] for i in range(36)]


@pytest.mark.parametrize("protocol", ["visdrone", "voc", "coco"])
def test_two_images_give_the_scores_of_their_three_draws(protocol):
    records, results = random_scenes(1, images=2)
    records[0] = replace(records[0], regions=np.array([[0.0, 0, 60, 200]]))

    def headline(*images):
        chosen = [records[i] for i in images], [results[i] for i in images]
        return round(next(iter(protocols.score(protocol, *chosen, "abc").values())), 4)

    found = resample(records, results, replace(LAYOUT, protocol=protocol))
    assert {*next(iter(found["scores"].values()))} == {headline(*d) for d in np.ndindex(2, 2)}
    assert resample(records[:1], results[:1], LAYOUT) is None


def test_a_difference_that_some_images_reverse_is_within_noise(tmp_path, capsys):
    path = shutil.copy(REPO / "tests/stored/version1_results.json", tmp_path / "results.json")
    content = json.loads(path.read_text())
    for row, gain in zip(content["rows"], (0, 1), strict=True):
        for run in row["runs"]:
            score = 20 + gain + 0.01 * run["seed"]
            run["metrics"] = {"voc/mAP": score, "small_subset/mAP": score}
            run["metrics"]["small_subset/images"] = 4
            scores = {"voc/mAP": [score - gain, score + gain], "small_subset/mAP": [score] * 2}
            run["resampled"] = dict(unit="flights", groups=30, effective_groups=20, scores=scores)
    path.write_text(json.dumps(content))
    assert main(["ablate", str(path)]) == 0
    whole, small, learned = capsys.readouterr().out.split("\n\n")
    assert "[−2.04, +4.04]" in whole  # 1 ± 2.093 × √(2 × 20/19), by the table of t for 19
    assert "within noise" in whole and "bootstrap of flights (30)" in whole
    assert "better" in small and "On the 4 images" in small and "out4, input 3" in learned


def simulated_runs(rng, skills, sequences):
    """Images of eight objects, and for each skill what a detector finds. Sequences are uneven."""
    boxes = np.array([[50.0 * i, 0, 50 * i + 40, 40] for i in range(16)])
    frames = rng.integers(1, 4, sequences)
    names = [f"{i}_{j}" for i, count in enumerate(frames) for j in range(count)]
    labels = np.zeros(16, int)
    records = [Record(n, None, None, boxes[:8], labels[:8], np.zeros(8, bool)) for n in names]
    shared, results = rng.normal(0, 0.7, sequences), []
    for row in skills:
        ease = shared + rng.normal(0, 0.4, sequences)
        for skill in row:
            margin = np.repeat(skill + ease, frames)[:, None] * (np.arange(16) < 8)
            scores = 1 / (1 + np.exp(-margin - rng.normal(size=margin.shape)))
            results.append([Detections(boxes, each, labels).best_first() for each in scores])
    return records, results


@pytest.mark.slow
def test_real_scores_of_equal_detectors_differ_one_time_in_twenty(monkeypatch):
    """The whole path, on AP itself. An interval over the seeds alone is fooled far more often."""
    monkeypatch.setattr(resampling, "_RESAMPLES", 30)
    rng, layout, verdicts = np.random.default_rng(0), Layout(("a",), {}, "voc"), []
    for _ in range(200):
        records, runs = simulated_runs(rng, rng.normal(1, 0.03, (2, 3)), sequences=16)
        scores = np.reshape([protocols.score("voc", records, r, "a")["mAP"] for r in runs], (2, 3))
        entries = [resample(records, run, layout) for run in runs]
        resampled = np.reshape([entry["scores"]["voc/mAP"] for entry in entries], (2, 3, -1))
        bootstrap = Bootstrap(*resampled, entries[0]["effective_groups"])
        verdicts.append([difference(*scores, given).verdict for given in (bootstrap, None)])
    both, seeds_alone = np.mean(np.array(verdicts) == "within noise", axis=0)
    print(f"Covered: {both:.1%} with the images, and {seeds_alone:.1%} without.")
    assert 0.92 <= both <= 0.99 and seeds_alone < 0.85
