"""The choice of runtime and precision. What this machine may lack is stood in for."""

import lzma
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from mmdet_smallobj import Detector, UserError
from mmdet_smallobj.core.selection import candidates
from mmdet_smallobj.inference import runtimes
from mmdet_smallobj.inference.onnx_backend import open_exactly
from mmdet_smallobj.inference.openvino_network import OpenVINONetwork
from mmdet_smallobj.inference.ort_network import ORTNetwork
from tests.helpers import REPO

SCENE = REPO / "tests/stored/scene.png"
CPU, CUDA, TENSORRT, COREML = (
    f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt", "CoreML")
)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    path.write_bytes(lzma.decompress((REPO / "tests/stored/version2.onnx.xz").read_bytes()))
    return path


def test_candidates_are_the_rows_with_any_score_above_the_threshold():
    boxes, scores = np.random.default_rng(0).random((2, 200, 4))
    kept = scores.max(1) > 0.9
    np.testing.assert_equal(candidates([(boxes, scores)], 0.9), ([boxes[kept]], [scores[kept]]))


def test_a_batch_gives_each_image_its_own_rows(export):
    images = np.random.default_rng(0).integers(256, size=(5, 64, 96, 3), dtype=np.uint8)
    expected = runtimes.onnxruntime().InferenceSession(export).run(None, {"images": images})
    network = open_exactly(export).network
    for own, reference in zip(network(images), expected, strict=True):
        np.testing.assert_allclose(own, reference, atol=1e-3)


def test_onnx_runtime_serves_where_openvino_is_missing(export, tmp_path, monkeypatch):
    expected = open_exactly(export)(cv2.imread(str(SCENE)))
    monkeypatch.setattr(runtimes, "has_openvino", lambda: False)
    detector = Detector(export)
    assert isinstance(detector.backend.network, ORTNetwork) and len(expected)
    assert detector(SCENE).boxes == pytest.approx(expected.boxes, abs=0.01)
    (tmp_path / "cut.onnx").write_bytes(export.read_bytes()[:999])
    with pytest.raises(UserError, match="not a whole file"):
        Detector(tmp_path / "cut.onnx")


def in_bfloat16(values):
    return torch.from_numpy(values).bfloat16().float().numpy()


@pytest.mark.parametrize(
    "native, wanted, rounds_boxes, chosen",
    [
        ("bf16", "auto", False, "bf16"),
        ("bf16", "auto", True, "f32"),
        ("bf16", "float32", False, "f32"),
        ("f16", "auto", False, "f32"),
        ("f32", "auto", False, "f32"),
    ],
)
def test_bfloat16_is_used_where_it_is_native_and_keeps_the_boxes(
    export, monkeypatch, native, wanted, rounds_boxes, chosen
):
    openvino, run = runtimes.openvino(), OpenVINONetwork._outputs

    class Core(openvino.Core):
        def get_property(self, device, name):
            if name == "INFERENCE_PRECISION_HINT":
                return getattr(openvino.Type, native)
            return super().get_property(device, name)

        def compile_model(self, model, device, settings):
            return super().compile_model(
                model, device, settings | {"INFERENCE_PRECISION_HINT": "f32"}
            )

    def rounding(network, images):
        rows = run(network, images)
        if network.precision == "f32":
            return rows
        return [(in_bfloat16(b) if rounds_boxes else b, in_bfloat16(s)) for b, s in rows]

    monkeypatch.setattr(openvino, "Core", Core)
    monkeypatch.setattr(OpenVINONetwork, "_outputs", rounding)
    monkeypatch.setenv("SMALLOBJ_PRECISION", wanted)
    assert Detector(export, device="cpu").backend.network.precision == chosen


@pytest.fixture
def providers(monkeypatch):
    """ONNX Runtime has those `listed`, and starts those `working`. It still computes on the CPU."""
    onnxruntime = runtimes.onnxruntime()
    machine = SimpleNamespace(listed=[TENSORRT, CUDA, COREML, CPU], asked=None)
    machine.working = list(machine.listed)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, content, providers):
            super().__init__(content, providers=[CPU])
            machine.asked = dict(providers)

        def get_providers(self):
            return [name for name in machine.asked if name in machine.working]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: machine.listed)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(runtimes, "may_have_gpu", lambda: True)
    return machine


@pytest.mark.parametrize(
    "device, chain",
    [(None, [CUDA, CPU]), ("tensorrt:1", [TENSORRT, CUDA, CPU]), ("coreml", [COREML, CPU])],
)
def test_a_device_names_its_providers(export, providers, device, chain, tmp_path, monkeypatch):
    monkeypatch.setenv("SMALLOBJ_CACHE", str(tmp_path))
    assert len(Detector(export, device=device)(SCENE))
    assert list(providers.asked) == chain
    if TENSORRT in chain:
        assert providers.asked[TENSORRT]["device_id"] == providers.asked[CUDA]["device_id"] == 1
        assert providers.asked[TENSORRT]["trt_engine_cache_path"] == str(tmp_path / "models")


@pytest.mark.parametrize("fault, message", [("listed", "has no CUDA"), ("working", "not start")])
def test_only_a_device_that_was_asked_for_must_work(export, providers, fault, message):
    setattr(providers, fault, [CPU])
    assert isinstance(Detector(export).backend.network, OpenVINONetwork)
    with pytest.raises(UserError, match=message):
        Detector(export, device="cuda")
    with pytest.raises(UserError, match="runs on cpu, cuda"):
        Detector(export, device="tpu")
