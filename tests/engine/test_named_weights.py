import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch

from mmdet_smallobj import UserError
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.weights import coco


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
