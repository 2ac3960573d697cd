"""False detections are found, placed in their frames, and shown again."""

import numpy as np
import pytest
import torch
from mmengine.hooks import IterTimerHook

from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.data.mistakes import Mistakes, View
from mmdet_smallobj.data.sampler import SeededSampler
from mmdet_smallobj.engine import jobs, mining
from mmdet_smallobj.engine.config import read_config
from tests.data.test_collages import build, scope, write_frame  # noqa: F401

LABELLED, UNLABELLED = (10, 10, 20, 20, 1), (300, 220, 20, 20, 2)


@pytest.fixture
def decoys(tmp_path):
    """Each frame has a labelled patch, and far from it another with no label."""
    for name in range(8):
        write_frame(tmp_path, name, (360, 280), [LABELLED, UNLABELLED])
        (tmp_path / f"train/annotations/{name}.txt").write_text("10,10,20,20,1,1,0,0\n")
    return tmp_path


def test_only_boxes_on_no_label_and_inside_the_frame_are_mistakes():
    view = View(7, None, np.array([[0, 0, 20, 20]]), 2, np.array([-10, -30]), np.array([100, 100]))
    boxes = [[0, 0, 10, 20], [150, 0, 170, 20], [50, 50, 70, 60], [18, 18, 38, 38]]
    found = Detections(np.array(boxes, float), np.array([0.9, 0.8, 0.5, 0.2]), np.zeros(4, int))
    expected = [[7, 0.25, 30, 40, 40, 45], [7, 0.04, 14, 24, 24, 34], [0] * 6]
    assert view.mistakes(found, 3) == pytest.approx(np.array(expected))
    assert not view.mistakes(found[:0], 3).any()


def test_mistakes_are_drawn_by_weight_within_their_time_and_pool():
    mistakes = Mistakes(4)
    mistakes.put(0, range(10, 20), np.array([[1, 3, 0, 0, 5, 5], [2, 1, 0, 0, 5, 5]]))
    assert mistakes.draw(9, None) is mistakes.draw(20, None) is None
    frames = [mistakes.draw(10, None)[0] for _ in range(2000)]
    assert frames.count(1) / 2000 == pytest.approx(0.75, abs=0.03)
    assert mistakes.draw(19, np.array([2, 5]))[0] == 2


@pytest.mark.parametrize("cache_gib", [1, 0.001], ids=["cached", "in a pool"])
@pytest.mark.parametrize("zoom", [(0.5, 0.8), (1, 1.5)], ids=str)
def test_what_a_view_shows_comes_back_in_the_crops(decoys, zoom, cache_gib):
    step = {"type": "ObjectCrops", "size": 96, "mosaic": 0, "background": 0, "mined": 0.5}
    dataset = build(decoys, [step | {"zoom": zoom, "cache_gib": cache_gib}])
    crops, generator = dataset.pipeline.transforms[0], np.random.default_rng(0)
    assert bool(crops._rotation) == (cache_gib < 1)
    views = (crops.view(0, generator) for _ in range(500))
    view = next(view for view in views if (view.image[..., 1] == 40).sum() > 100)
    ys, xs = np.nonzero(view.image[..., 1] == 40)
    box = np.array([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]], float)
    crops.mistakes = Mistakes(1)
    crops.mistakes.put(0, range(1), view.mistakes(Detections(box, np.ones(1), np.zeros(1, int)), 1))
    shown = []
    for seed in range(200):
        index = next(iter(SeededSampler(dataset, seed=seed)))
        sample = dataset[index]
        shown.append((sample["img"][..., 1] == 40).any())
        assert len(sample["gt_bboxes"]) == (not shown[-1])
    assert np.mean(shown) == pytest.approx(0.5, abs=0.1)


def test_a_run_that_mines_is_the_same_when_resumed_and_with_workers(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(mining, "_LEAST_DELAY", 4)
    monkeypatch.setattr(mining, "_SELECT", mining.Selection(0.001, 0.3, 100, 20, False))

    def train(name, mined=0.5, workers=0, **options):
        settings = {"data": str(scenes), "work_dir": str(tmp_path / name), "epochs": 3}
        settings |= {
            "width": 0.125,
            "input_size": 32,
            "zoom": 1.0,
            "val_dataloader.dataset.indices": 1,
        }
        loader = {"batch_size": 2, "sampler.repeats": 1, "dataset.indices": 10}
        loader |= {"dataset.pipeline.0.mined": mined, "num_workers": workers}
        settings |= {f"train_dataloader.{key}": value for key, value in loader.items()}
        return jobs.train(read_config("aerial_n", settings), **options).detector.state_dict()

    def crash(self, runner, **unused):
        if runner.iter == 6:
            raise MemoryError

    whole, plain = train("whole"), train("plain", mined=1e-9)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(IterTimerHook, "after_train_iter", crash)
        train("parts")
    torch.testing.assert_close(train("parts", resume="auto"), whole, atol=0, rtol=0)
    assert not whole["neck.out2.conv.weight"].equal(plain["neck.out2.conv.weight"])
    assert "mistakes" not in torch.load(tmp_path / "whole/best.pth")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)  # a CPU gets a worker for every four
    torch.testing.assert_close(train("workers", workers=1), whole, atol=0, rtol=0)


def test_a_run_that_cannot_mine_says_why(decoys):
    step = {"type": "ObjectCrops", "size": 96, "mined": 0.5, "cache_gib": 0.001}
    crops = build(decoys, [step]).pipeline.transforms[0]
    assert "pool" in crops.why_not_mine(240) and crops.why_not_mine(0) is None
