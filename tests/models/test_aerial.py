import json

from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config


def test_the_recipe_learns_the_scenes(scenes, tmp_path):
    settings = {"data": str(scenes), "work_dir": str(tmp_path), "epochs": 1, "input_size": 64}
    settings |= {"width": 0.125, "train_dataloader.sampler.repeats": 10}
    jobs.train(read_config("aerial_n", settings))
    assert json.loads((tmp_path / "metrics.json").read_text())["visdrone/AP50"] > 30
