import pickle

import pytest
import torch

from mmdet_smallobj.engine import checkpoint, folded_evaluation, jobs
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.models.tiled_detector import TiledDetector
from tests.helpers import REPO, TINY

WEIGHTS = str(REPO / "mmdet_smallobj/weights/visdrone_n.pth")


@pytest.fixture
def stand_ins(monkeypatch):
    """The one that each tested image had."""
    seen, step = [], TiledDetector.test_step

    def watched(self, data):
        seen.append(self.stand_in)
        return step(self, data)

    monkeypatch.setattr(TiledDetector, "test_step", watched)
    monkeypatch.setattr(TiledDetector, "val_step", watched)
    return seen


def test_a_folded_test_finds_the_same(scenes, tmp_path, monkeypatch, stand_ins):
    def found(name):
        settings = {"data": str(scenes), "work_dir": str(tmp_path / name), "load_from": WEIGHTS}
        jobs.test(read_config("aerial_n", settings), out=str(out := tmp_path / f"{name}.pkl"))
        rows = [image["pred_instances"] for image in pickle.loads(out.read_bytes())]
        return [torch.cat([each[key][:3] for each in rows]) for key in ("bboxes", "scores")]

    folded = found("folded")
    monkeypatch.setattr(folded_evaluation, "_can_fold", lambda detector: False)
    torch.testing.assert_close(folded, found("plain"), atol=2e-3, rtol=0)
    assert len(folded[0]) == 21 and all(stand_ins[:7]) and not any(stand_ins[7:])


def test_each_validation_has_that_epochs_weights_and_leaves_them_whole(scenes, tmp_path, stand_ins):
    settings = {"data": str(scenes), "work_dir": str(tmp_path), "train_cfg.val_interval": 1}
    sizes = {"train_dataloader.dataset.indices": 8, "train_dataloader.sampler.repeats": 1}
    runner = jobs.train(read_config("aerial_n", TINY | settings | sizes | {"epochs": 2}))
    assert len(stand_ins) == 14 and len({*stand_ins} - {None}) == 2
    assert runner.detector.stand_in is None
    assert "backbone.stem.bn.running_var" in checkpoint.load(tmp_path / "best.pth")["state_dict"]
