import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch

from mmdet_smallobj import Detector, UserError, train
from mmdet_smallobj.cli import main
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.formats.dataset import read_split
from mmdet_smallobj.weights import coco
from mmdet_smallobj.weights.shipped import SHIPPED


@pytest.mark.parametrize(
    "name, file",
    [
        ("aerial_n", "yolov5_n-v61_syncbn_fast_8xb16-300e_coco_20220919_090739-b804c1ad.pth"),
        ("aerial_s", "yolov5_s-v61_syncbn_fast_8xb16-300e_coco_20220918_084700-86e02187.pth"),
    ],
)
def test_coco_is_mmyolos_checkpoint_of_that_width(name, file, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "get_dir", lambda: tmp_path)
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints" / file).touch()
    assert resolve(read_config(name, {"load_from": "coco"})).load_from.endswith(file)


def test_a_backbone_without_coco_weights_is_told_what_else_to_use():
    with pytest.raises(UserError, match=r"at 0\.125.*smallobj models"):
        resolve(read_config("aerial_n", {"load_from": "coco", "width": 0.125}))


def test_a_download_is_checked_and_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "get_dir", lambda: tmp_path / "hub")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    right = f"a-{hashlib.sha256(b'weights').hexdigest()[:8]}.pth"
    for name in (right, "a-00000000.pth"):
        (tmp_path / name).write_bytes(b"weights")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"http://127.0.0.1:{server.server_port}"
        for name, cause in (("a-00000000.pth", "hash"), ("b-00000000.pth", "404")):
            with pytest.raises(UserError, match=f"{cause}.*from scratch"):
                coco.download(f"{host}/{name}")
        path = coco.download(f"{host}/{right}")
        server.shutdown()
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"weights"
    assert coco.download(f"{host}/{right}") == path  # with the server gone


@pytest.mark.parametrize("model", SHIPPED.values(), ids=list(SHIPPED))
def test_a_shipped_model_is_what_its_record_says(model, capsys):
    assert hashlib.sha256(model.path.read_bytes()).hexdigest() == model.sha256
    description = Detector(model.name).backend.description
    assert (description.classes, description.thresholds.source) == (model.classes, "validation")
    assert main(["models"]) == 0 and model.licence in capsys.readouterr().out


def test_the_visdrone_model_counts_the_cars_in_real_photos(real_data):
    detector, records = Detector("visdrone_n"), read_split(real_data / "VisDrone", "val")[::30]
    cars = sum((record.labels == detector.classes.index("car")).sum() for record in records)
    counted = sum(detector(record.image).counts()["car"] for record in records)
    assert cars > 20 and counted == pytest.approx(cars, rel=0.4)


def test_training_from_a_shipped_model_states_its_terms(scenes, tmp_path):
    brief = {"train_dataloader.dataset.indices": 1, "val_dataloader.dataset.indices": 1}
    train(
        "aerial_n",
        scenes,
        load_from="visdrone_n",
        epochs=1,
        input_size=64,
        work_dir=tmp_path,
        cfg_options=brief,
    )
    log = next(tmp_path.glob("*/*.log")).read_text()
    assert "non-commercial" in log and "so fresh: nothing" in log
