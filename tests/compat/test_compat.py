import functools
import gc
import http.server
import logging
import os
import subprocess
import sys
import threading
from importlib import metadata
from unittest.mock import Mock

import mmcv
import numpy as np
import pytest
import torch
from mmengine import Config, MessageHub, MMLogger
from mmengine.runner import checkpoint as stock
from mmengine.visualization import MLflowVisBackend

from mmdet_smallobj import UserError
from mmdet_smallobj.compat import installation, mmcv_ops, safe_load
from tests.helpers import REPO


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("offset, kept", [(0, [1, 0, 2]), (1, [1, 2])])
def test_nms(offset, kept):
    boxes = torch.tensor([[0, 0, 2, 2], [0, 0, 2, 4.5], [9, 9, 12, 12]])  # IoU 0.44, or 0.55
    assert mmcv.ops.nms(boxes, torch.tensor([0.5, 0.9, 0.1]), 0.5, offset)[1].tolist() == kept


@pytest.mark.skipif(mmcv_ops.COMPILED, reason="needs mmcv-lite")
def test_another_operator_says_how_to_get_it():
    with pytest.raises(UserError, match=r"roi_pool_forward.*compiled mmcv"):
        mmcv.ops.roi_pool(torch.zeros(1, 1, 4, 4), torch.zeros(1, 5), 2)


@pytest.mark.skipif(mmcv_ops.COMPILED, reason="needs mmcv-lite")
def test_the_focal_loss_that_mmdet_takes_on_a_gpu_is_the_one_it_takes_on_a_cpu():
    from mmdet.models.losses.focal_loss import FocalLoss, sigmoid_focal_loss

    logits, labels, weights = torch.randn(9, 3), torch.arange(9) % 4, torch.rand(9)
    expected = FocalLoss(gamma=1.5, alpha=0.3)(logits, labels, weights)
    torch.testing.assert_close(sigmoid_focal_loss(logits, labels, weights, 1.5, 0.3), expected)


def test_a_compiled_mmcv_is_kept():
    name = "mmcv" if mmcv_ops.COMPILED else "mmcv-lite"
    assert mmcv.__version__ == metadata.version(name)
    assert isinstance(sys.modules["mmcv._ext"], mmcv_ops.StandIn) != mmcv_ops.COMPILED


@pytest.mark.parametrize("version, accepted", [("2.1.0", True), ("2.2.0", True), ("2.3.0", False)])
def test_mmcv_versions(version, accepted):
    code = f"import mmcv; mmcv.__version__ = {version!r}; import mmdet_smallobj.compat"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ("incompatible" not in result.stderr, result.returncode == 0) == (accepted, accepted)


def test_a_mix_of_mmcv_and_mmcv_lite_names_the_cure(tmp_path, monkeypatch):
    for name in ("mmcv", "mmcv_lite"):
        (tmp_path / f"{name}-2.0.1.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="pip uninstall mmcv mmcv-lite"):
        installation.check()


def test_an_opencv_that_does_not_load_names_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(UserError, match="opencv-python-headless"):
        installation.check()


@pytest.mark.parametrize(
    "base, kind, scope",
    [
        ("mmdet::_base_/models/ssd300.py", "SingleStageDetector", "mmdet"),
        ("mmdet_smallobj::manet/ssd300_r50_voc.py", "SSD", None),
    ],
)
def test_bases_in_packages(tmp_path, base, kind, scope):
    (tmp_path / "child.py").write_text(f"_base_ = {base!r}")
    model = Config.fromfile(tmp_path / "child.py").model
    assert (model.type, model.get("_scope_")) == (kind, scope)


def test_a_checkpoint_that_mmengine_wrote_loads(tmp_path):
    hub = MessageHub.get_instance("stock run")
    hub.update_scalar("train/loss", 1.5)
    hub.update_info("best_score", np.float64(0.25))
    meta = {"epoch": 3, "config": "raise SystemExit", "palette": np.arange(3)}
    content = {"meta": meta, "state_dict": {"w": torch.ones(2)}, "message_hub": hub.state_dict()}
    torch.save(content, tmp_path / "stock.pth")
    loaded = safe_load.load(tmp_path / "stock.pth")
    assert loaded["state_dict"]["w"].tolist() == [1, 1]
    assert loaded["message_hub"]["runtime_info"]["best_score"] == 0.25
    assert loaded["meta"].keys() == {"epoch", "palette"}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address of a server for `tmp_path`, which is torch's home too."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_checkpoint_cannot_run_code_from_disk_or_a_url(tmp_path, served):
    torch.save({"state_dict": Payload(tmp_path / "ran")}, tmp_path / "bad.pth")
    for folder in (tmp_path, served):
        with pytest.raises(UserError, match="could run code"):
            safe_load.load(f"{folder}/bad.pth")
    assert not (tmp_path / "ran").exists()


def test_downloads_share_torchs_cache_and_two_of_one_name_stay_apart(tmp_path, served):
    for name in ("theirs.pth", "a/best.pth", "b/best.pth"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        torch.save({"name": name}, tmp_path / name)
    torch.hub.load_state_dict_from_url(f"{served}/theirs.pth")
    (tmp_path / "theirs.pth").unlink()
    for name in ("theirs.pth", "a/best.pth", "b/best.pth", "a/best.pth"):
        assert safe_load.load(f"{served}/{name}") == {"name": name}
    assert torch.load(tmp_path / "hub/checkpoints/best.pth") == {"name": "a/best.pth"}


@pytest.mark.parametrize("content", [b"", b"not a checkpoint", b"PK\x03\x04 cut short"])
def test_a_damaged_checkpoint_is_named(tmp_path, content):
    (tmp_path / "bad.pth").write_bytes(content)
    with pytest.raises(UserError, match=r"bad\.pth is damaged"):
        safe_load.load(tmp_path / "bad.pth")


def test_only_the_stacks_own_deprecations_are_hidden(tmp_path):
    logger = MMLogger.get_instance("quiet", log_file=str(tmp_path / "log"))
    for message in ('"FileClient" will be deprecated in future.', "Your data is odd."):
        logger.log(logging.WARNING, message)
    assert [line.split(" - ")[-1] for line in (tmp_path / "log").read_text().splitlines()] == [
        "Your data is odd."
    ]


def test_mlflow_gets_names_that_it_accepts(tmp_path):
    backend = MLflowVisBackend(str(tmp_path))
    backend._env_initialized, backend._mlflow = True, Mock()
    backend.add_scalars({"classes/piéton (it's)": 1.5, "coco/AP_small": 2}, 7)
    expected = {"classes/piéton _it_s_": 1.5, "coco/AP_small": 2}
    backend._mlflow.log_metrics.assert_called_once_with(expected, 7)


def test_a_command_that_needs_no_torch_names_the_cure_for_opencv_too(tmp_path):
    script = (
        "import sys; sys.modules['cv2'] = None; from mmdet_smallobj.cli import main;"
        "sys.exit(main(['inspect', '.']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path)
    assert done.returncode == 2 and b"opencv-python-headless" in done.stderr


def test_mmengine_has_its_own_loaders_outside_our_calls():
    with safe_load.guarded():
        safe_load.load(REPO / "tests/stored/version1.pth")
        assert stock.CheckpointLoader._schemes[""] is safe_load.load_from_file
    assert stock.CheckpointLoader._schemes[""] is stock.load_from_local
    assert stock.load_url is torch.hub.load_state_dict_from_url


def test_importing_leaves_the_collector_on():
    assert gc.isenabled() and gc.get_freeze_count() < 1000  # Python 3.12 freezes 375 itself
