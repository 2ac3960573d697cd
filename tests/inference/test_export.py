import shutil
import subprocess
import sys
from copy import deepcopy
from unittest import mock

import cv2
import numpy as np
import onnx
import pytest
import torch
from mmengine import DefaultScope
from mmengine.registry import MODELS

from mmdet_smallobj import Detector, UserError
from mmdet_smallobj.api.export import export
from mmdet_smallobj.cli import main
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.inference import export as exporting
from mmdet_smallobj.inference import runtimes
from mmdet_smallobj.inference.onnx_backend import open_exactly
from tests.helpers import REPO, perturb
from tests.inference.tensorrt_rules import objections

SSD = {"model.backbone.base_channels": 8, "model.neck.in_channels": (64, 256)}


def untrained(name, settings, folder):
    """Weights whose BN has seen data, so that the outputs depend on the image."""
    cfg = resolve(read_config(name, settings))
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = perturb(MODELS.build(cfg.model))
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        model(2 * torch.randn(16, 3, 300, 300) if "voc" in name else torch.rand(2, 3, 256, 256))
    cfg.dump(folder / "config.py")
    torch.save(model.state_dict(), folder / "weights.pth")
    return folder / "weights.pth", str(folder / "config.py")


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setenv("SMALLOBJ_PRECISION", "float32")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, settings",
    [
        ("aerial_n", {"width": 0.125}),
        ("yolov5s_rfpn_cem_csma_visdrone", {"width": 0.125, "crops": True}),
        ("manet300_r50_c_voc", SSD),
    ],
)
def test_each_family_agrees_with_torch_in_another_runtime_too(name, settings, tmp_path):
    weights, config = untrained(name, settings, tmp_path)
    export(weights, tmp_path / "m.onnx", config=config)
    model = onnx.load(tmp_path / "m.onnx")
    assert {node.domain for node in model.graph.node} == {""} and not model.functions
    assert not objections(model)

    source = Detector(weights, config, device="cpu").backend
    assert Detector(tmp_path / "m.onnx").backend.description == source.description
    session = runtimes.onnxruntime().InferenceSession(tmp_path / "m.onnx")
    shapes = [(1, 300, 300), (3, 300, 300)] if "voc" in name else [(1, 32, 64), (3, 288, 160)]
    for shape in shapes:
        images = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
        (boxes, scores), expected = session.run(None, {"images": images}), source.network(images)
        np.testing.assert_allclose(boxes, expected[0], rtol=0.01, atol=0.2)
        np.testing.assert_allclose(scores, expected[1], atol=2e-3)


@pytest.fixture(scope="module")
def traced_once():
    """Tracing takes a quarter of a minute, and these tests all export one checkpoint."""
    graphs, trace = [], exporting.trace

    def remembering(*arguments):
        graphs[:] = graphs or [trace(*arguments)]
        return deepcopy(graphs[0])

    with mock.patch.object(exporting, "trace", remembering):
        yield


@pytest.fixture(scope="module")
def exported(trained, scenes, traced_once, tmp_path_factory):
    """Also the report of an int8 export beside it."""
    folder = tmp_path_factory.mktemp("exported")
    assert main(["export", str(trained / "best.pth"), "--out", str(folder / "m.onnx")]) == 0
    report = export(trained / "best.pth", folder / "int8.onnx", int8=True, data=scenes).report
    return folder / "m.onnx", report


def test_an_export_detects_as_its_checkpoint_does(trained, scenes, exported):
    image = cv2.imread(str(next(scenes.rglob("*val/images/*.jpg"))))[:70]
    detectors = [Detector(path, score_thr=0.05) for path in (exported[0], trained / "best.pth")]
    own, expected = (detector(image) for detector in detectors)
    assert detectors[0].classes == detectors[1].classes and len(own)
    assert own.boxes == pytest.approx(expected.boxes, abs=0.01)
    assert (own.labels == expected.labels).all()


def test_int8_reports_its_cost(trained, exported):
    path, report = exported
    before, after = (float(word) for word in report[1].split()[4:7:2])
    tested = torch.load(trained / "best.pth")["meta"]["score"]
    assert before == pytest.approx(tested, abs=0.1) and after == pytest.approx(before, abs=4)
    assert path.with_name("int8.onnx").stat().st_size < 0.7 * path.stat().st_size


@pytest.mark.parametrize("name", ["m.onnx", "int8.onnx"])
def test_one_file_suits_tensorrt_and_gives_the_same_in_both_runtimes(exported, scenes, name):
    path = exported[0].with_name(name)
    assert not objections(onnx.load(path))
    assert str(REPO).encode() not in path.read_bytes()
    images = np.stack([cv2.imread(str(image)) for image in scenes.rglob("*val/images/*.jpg")])
    _, scores = runtimes.onnxruntime().InferenceSession(path).run(None, {"images": images})
    _, own_scores = open_exactly(path).network(images)
    assert scores.max() > 0.2 and np.abs(own_scores - scores).max() < 0.05


def test_an_export_starts_without_torch_or_telemetry(exported, scenes, tmp_path):
    command = [
        "predict",
        str(exported[0]),
        str(next(scenes.rglob("*.jpg"))),
        "--out",
        str(tmp_path),
    ]
    script = (
        f"import sys; from mmdet_smallobj.cli import main; assert main({command}) == 0;"
        "assert not {'torch', 'mmengine', 'openvino_telemetry', 'onnxruntime'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_wrong_export_replaces_nothing(trained, exported, tmp_path, monkeypatch):
    model = onnx.load(exported[0])
    kernel = next(t for t in model.graph.initializer if len(t.dims) == 4)
    kernel.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(kernel), kernel.name))
    monkeypatch.setattr(exporting, "trace", lambda *_: model)
    shutil.copy(exported[0], tmp_path)
    with pytest.raises(UserError, match="differs from torch"):
        export(trained / "best.pth", tmp_path / "m.onnx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [exported[0].read_bytes()]


def test_only_an_unedited_export_is_replaced(trained, exported, tmp_path):
    edited = onnx.load(exported[0])
    edited.graph.node[0].name = "mine"
    for content in (b"a note", edited.SerializeToString()):
        (tmp_path / "m.onnx").write_bytes(content)
        with pytest.raises(UserError, match="not replaced"):
            export(trained / "best.pth", tmp_path / "m.onnx")
        assert (tmp_path / "m.onnx").read_bytes() == content
    shutil.copy(exported[0].with_name("int8.onnx"), tmp_path / "m.onnx")
    assert (
        export(trained / "best.pth", tmp_path / "m.onnx").path.read_bytes()
        == exported[0].read_bytes()
    )


@pytest.mark.parametrize(
    "metadata, message",
    [({}, "not a whole file"), ({"mmdet_smallobj": '{"format_version": 99}'}, "Upgrade")],
)
def test_another_file_says_why_it_cannot_be_used(exported, tmp_path, metadata, message):
    model = onnx.load(exported[0])
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "other.onnx")
    (tmp_path / "cut.onnx").write_bytes(exported[0].read_bytes()[:999])
    for name, expected in (("other.onnx", message), ("cut.onnx", "not a whole file")):
        with pytest.raises(UserError, match=expected):
            Detector(tmp_path / name)


@pytest.mark.parametrize("command", [pytest.param("export", marks=pytest.mark.slow), "predict"])
def test_a_checkpoint_opens_in_a_new_process(command, tmp_path):
    folder = REPO / "tests/stored"
    inputs = [folder / "version1.pth", *[folder / "scene.png"] * (command == "predict")]
    words = [command, *inputs, "--out", tmp_path / "out.onnx"]
    done = subprocess.run([sys.executable, "-m", "mmdet_smallobj", *words], capture_output=True)
    assert done.returncode == 0 and b"Warning" not in done.stderr, done.stderr
