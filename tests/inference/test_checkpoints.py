import pytest
import torch

from mmdet_smallobj import Detector, UserError
from mmdet_smallobj.formats.dataset import read_split
from mmdet_smallobj.inference.torch_backend import PipelineBackend
from mmdet_smallobj.models import RFPN, MANetNeck
from mmdet_smallobj.models.folding import fold_batch_norms
from tests.helpers import perturb


@pytest.fixture(scope="module")
def detector(trained):
    return Detector(trained / "best.pth", score_thr=0.05)


@pytest.fixture
def photo(scenes):
    return scenes / "VisDrone2019-DET-val/images/scene_1_00000.jpg"


def edited(trained, tmp_path, edit):
    content = torch.load(trained / "best.pth", weights_only=True)
    edit(content)
    torch.save(content, tmp_path / "edited.pth")
    return tmp_path / "edited.pth"


@pytest.mark.parametrize(
    "part, settings",
    [
        ("neck", {"type": "subprocess.Popen", "args": ["true"]}),
        ("neck", {"type": "mmdet.CameraMotionCompensation", "warp_mode": "1 / 0"}),
        ("neck", {"type": "mmdet.KnowledgeDistillationSingleStageDetector"}),
        ("neck", {"type": "RandomResize", "resize_type": "subprocess.Popen"}),
        ("neck", {"type": "mmdet.LAD", "teacher_ckpt": "weights.pth"}),
        ("neck", {"_scope_": "this"}),
        ("test_cfg", {"nms": {"type": "1 / 0"}}),
    ],
)
def test_a_stored_config_cannot_run_code(trained, tmp_path, part, settings):
    path = edited(trained, tmp_path, lambda c: c["inference"]["model"][part].update(settings))
    with pytest.raises(UserError, match="may not build"):
        Detector(path)


@pytest.mark.parametrize(
    "edit, message",
    [
        (lambda content: content.update(format_version=99), "Upgrade"),
        (lambda content: content.pop("inference"), "--config"),
        (lambda content: content["state_dict"].popitem(), "does not fit"),
    ],
)
def test_a_checkpoint_that_cannot_be_used_says_why(trained, tmp_path, edit, message):
    with pytest.raises(UserError, match=message):
        Detector(edited(trained, tmp_path, edit))


def test_bare_weights_with_a_config(detector, trained, photo, tmp_path):
    torch.save(torch.load(trained / "best.pth")["state_dict"], tmp_path / "bare.pth")
    other = Detector(tmp_path / "bare.pth", config=trained / "demo.py", score_thr=0.05)
    assert other.classes == detector.classes
    assert other(photo).boxes == pytest.approx(detector(photo).boxes)


@pytest.mark.parametrize(
    "build",
    [
        lambda: RFPN([24, 48, 96], cem={"type": "CEM"}),
        lambda: MANetNeck([24, 48, 96], "c", [0, 1], [0, 1, 2]),
    ],
)
def test_folding_batch_norms_keeps_the_outputs(build):
    neck = perturb(build())
    inputs = [torch.randn(2, c, side, side) for c, side in ((24, 8), (48, 4), (96, 2))]
    neck(inputs)  # moves the running statistics
    expected, before = neck.eval()(inputs), len(neck.state_dict())
    fold_batch_norms(neck)
    assert len(neck.state_dict()) < before
    torch.testing.assert_close(neck(inputs), expected, atol=1e-4, rtol=1e-4)


def test_another_pipeline_is_run_as_its_config_says(detector, trained, photo, tmp_path):
    def pad_only(content):
        content["inference"]["pipeline"][1:3] = [{"type": "mmdet.Resize", "scale_factor": 1.0}]
        del content["description"]

    other = Detector(edited(trained, tmp_path, pad_only), score_thr=0.05)
    assert isinstance(other.backend, PipelineBackend)
    assert other(photo).boxes == pytest.approx(detector(photo).boxes, abs=0.01)


def test_thresholds_from_validation_travel_with_the_best_weights(trained, scenes):
    best, last = (Detector(trained / name) for name in ("best.pth", "epoch_12.pth"))
    sources = [d.backend.description.thresholds.source for d in (best, last)]
    assert sources == ["validation", "default"]
    records = read_split(scenes, "val")
    counted = sum(len(best(record.image)) for record in records)
    assert counted == pytest.approx(sum(len(record.labels) for record in records), rel=0.12)
