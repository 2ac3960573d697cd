"""Files that earlier releases wrote, with what those releases found in the same scene."""

import json
import lzma

import numpy as np
import pytest

from mmdet_smallobj import Detector
from tests.helpers import REPO

STORED = REPO / "tests/stored"


@pytest.mark.parametrize(
    "name, image, score_thr, most",
    [
        ("version1", "scene.png", 0.001, 5),
        ("version2", "scene.png", None, 99),
        ("version3", "bands.tif", None, 99),  # points, in five deep bands at another resolution
    ],
)
def test_a_checkpoint_and_its_export_still_give_their_boxes(name, image, score_thr, most, tmp_path):
    export = tmp_path / "model.onnx"
    export.write_bytes(lzma.decompress((STORED / f"{name}.onnx.xz").read_bytes()))
    expected = json.loads((STORED / f"{name}.json").read_text())
    for model in (STORED / f"{name}.pth", export):
        found = Detector(model, score_thr=score_thr)(STORED / image)[:most]
        assert found.boxes == pytest.approx(np.array(expected["boxes"]), abs=0.05)
        assert found.scores == pytest.approx(expected["scores"], abs=1e-3)
        assert found.labels.tolist() == expected["labels"]
    own, exported = (Detector(m).backend.description for m in (STORED / f"{name}.pth", export))
    assert (own.selecting(), own.thresholds) == (exported.selecting(), exported.thresholds)
