import os
import shutil
from pathlib import Path

import cv2
import pytest
import torch

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.data.scenes import write_split
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config
from tests.helpers import TINY, voc_xml

os.environ["SMALLOBJ_PRECISION"] = "float32"  # exports are compared with their checkpoints
os.environ["SMALLOBJ_CACHE"] = "off"  # a test of the cache names a folder of its own


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """A folder with VisDrone/, VOCdevkit/, weights/ and reference_results.tar.xz."""
    if not os.environ.get("SMALLOBJ_TEST_DATA"):
        pytest.skip("SMALLOBJ_TEST_DATA is not set")
    return Path(os.environ["SMALLOBJ_TEST_DATA"])


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for seed, (split, count) in enumerate({"train": 256, "val": 7, "test-challenge": 3}.items()):
        write_split(root / f"VisDrone2019-DET-{split}", count, seed, size=96)
    shutil.rmtree(root / "VisDrone2019-DET-test-challenge/annotations")
    return root


@pytest.fixture(scope="session")
def devkit(tmp_path_factory, scenes):
    root = tmp_path_factory.mktemp("VOCdevkit")
    image = cv2.imread(str(next(scenes.rglob("*.jpg"))))
    lists = {"2007/trainval": ["a", "b"], "2007/test": ["c"], "2012/trainval": ["d"]}
    for key, names in lists.items():
        year = root / f"VOC{key[:4]}"
        for folder in ("ImageSets/Main", "Annotations", "JPEGImages"):
            (year / folder).mkdir(parents=True, exist_ok=True)
        (year / f"ImageSets/Main{key[4:]}.txt").write_text("\n".join(names))
        for name in names:
            cv2.imwrite(str(year / f"JPEGImages/{name}.jpg"), image[:80])
            objects = [("car", 11, 11, 70, 60, 0), ("dog", 50, 40, 90, 78, 1)]
            (year / f"Annotations/{name}.xml").write_text(voc_xml(objects))
    return root


@pytest.fixture(scope="session")
def trained(tmp_path_factory, scenes):
    """The work directory of a narrow model that has learnt the scenes a little."""
    work = tmp_path_factory.mktemp("trained")
    settings = {"data": str(scenes), "work_dir": str(work), "epochs": 12}
    jobs.train(read_config("demo", TINY | settings))
    return work
