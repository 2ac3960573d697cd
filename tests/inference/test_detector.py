import gc
import lzma
import pickle
import subprocess
import sys
import weakref

import cv2
import numpy as np
import pytest
from PIL import Image

from mmdet_smallobj import Detector, UserError
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.drawing import draw
from tests.helpers import REPO

STORED = REPO / "tests/stored"
FOUND = Detections(np.array([[10, 20, 30, 60.0]]), np.array([0.5]), np.array([1]))


@pytest.fixture(scope="module")
def detector(trained):
    return Detector(trained / "best.pth", score_thr=0.05)


@pytest.fixture
def photo(scenes):
    return scenes / "VisDrone2019-DET-val/images/scene_1_00000.jpg"


def test_boxes_are_in_the_images_own_pixels(detector, photo):
    image = cv2.imread(str(photo))[:64]
    found, large = detector(image), detector(image.repeat(3, 0).repeat(3, 1))
    assert len(found) and found.scores.min() > 0.05 and (np.diff(found.scores) <= 0).all()
    assert large.boxes == pytest.approx(3 * found.boxes, abs=1e-3)


def test_files_as_cameras_and_editors_save_them(detector, photo, tmp_path):
    bgr = cv2.imread(str(photo))
    upright, exif = Image.fromarray(bgr[..., ::-1]), Image.Exif()
    exif[274] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "tourné.png", exif=exif)
    upright.convert("RGBA").save(tmp_path / "alpha.png")
    cv2.imwrite(str(tmp_path / "deep.png"), bgr.astype(np.uint16) * 257)
    cv2.imwrite(str(tmp_path / "12 bits.tif"), (bgr * (4095 / 255)).round().astype(np.uint16))
    for source in [*tmp_path.iterdir(), cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA)]:
        assert detector(source).boxes == pytest.approx(detector(bgr).boxes)
    grey = bgr[..., 1]
    assert detector(grey).boxes == pytest.approx(detector(np.dstack([grey] * 3)).boxes)


@pytest.mark.parametrize(
    "image", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), Image.new("F", (8, 8)), None]
)
def test_another_kind_of_image_is_an_error(detector, image):
    with pytest.raises(UserError, match="BGR"):
        detector(image)


def test_drawing_outlines_the_box_and_leaves_the_image_alone():
    image = np.zeros((800, 800, 3), np.uint8)
    picture = draw(image, FOUND, ["x", "y"]).any(2)
    assert picture[:800].sum() == 2 * (20 + 40) and picture[20, 10] and picture[60, 30]
    assert picture[800:].any() and not image.any()


def test_found_objects_by_name_and_in_other_libraries_types():
    boxes = np.arange(12.0).reshape(3, 4)
    found = Detections(boxes, np.array([0.9, 0.8, 0.7]), np.array([2, 0, 2]), ("a", "b", "c"))
    assert found.names == ["c", "a", "c"] and found[1:].names == ["a", "c"]
    assert found.counts() == {"c": 2, "a": 1} and found.counts()["b"] == 0
    row = {"x1": 4, "y1": 5, "x2": 6, "y2": 7, "score": 0.8, "label": 0, "class": "a"}
    assert found.to_pandas().iloc[1].to_dict() == row
    theirs = found.to_supervision()
    assert (theirs.xyxy == boxes).all() and theirs.confidence.tolist() == [0.9, 0.8, 0.7]
    assert theirs.class_id.tolist() == [2, 0, 2] and theirs["class_name"].tolist() == found.names
    assert list(found[:0].to_pandas()) == list(row) and len(found[:0].to_supervision()) == 0
    assert "class" not in FOUND.to_pandas() and not FOUND.to_supervision().data
    with pytest.raises(UserError, match="no class names"):
        FOUND.counts()
    with pytest.raises(UserError, match=r"got \(3, 4\), \(2,\) and \(3,\)"):
        Detections(boxes, found.scores[:2], found.labels)


def test_a_plot_finds_its_image_but_results_do_not_hoard_images(detector, photo):
    bgr = cv2.imread(str(photo))
    expected = draw(bgr, detector(bgr), detector.classes)[..., ::-1]
    for make in (lambda: photo, bgr.copy, lambda: Image.fromarray(bgr[..., ::-1])):
        picture = detector(make()).plot()
        assert (np.asarray(picture) == expected).all() and picture._repr_png_()
    image = bgr.copy()
    found, reference = detector(image), weakref.ref(image)
    assert len(pickle.dumps(found)) < image.nbytes / 2
    del image
    for _ in range(4):
        detector(bgr)
    gc.collect()
    assert reference() is None and (np.asarray(found.plot(bgr)) == expected).all()
    with pytest.raises(UserError, match=r"plot\(image\)"):
        found.plot()


def test_only_the_classes_that_are_asked_for(detector, trained, photo):
    everything = detector(photo)
    name = everything.names[0]
    found = Detector(trained / "best.pth", score_thr=0.05, classes=[name])(photo)
    assert len(found) < len(everything) and found.counts() == {name: everything.counts()[name]}
    assert (found.boxes == everything.boxes[everything.labels == everything.labels[0]]).all()
    with pytest.raises(UserError, match=r"no class 'Cars'\. Did you mean 'car'"):
        Detector(trained / "best.pth", classes=["van", "Cars"])


def test_a_generator_is_asked_for_one_source_at_a_time(detector, photo):
    bgr, asked = cv2.imread(str(photo)), []

    def sources():
        for source in (bgr, photo, photo.with_name("missing.jpg"), photo):
            asked.append(source)
            yield source

    errors = []
    seen = [(p.name, len(asked)) for p in detector.predict(sources(), errors.append)]
    assert seen == [("0", 1), (photo.stem, 2), (f"{photo.stem}-2", 4)] and len(errors) == 1


POOLS = """
import multiprocessing, sys
from mmdet_smallobj import Detector

def inherited(path):
    return detector(path)

if __name__ == "__main__":
    model, image, *methods = sys.argv[1:]
    Detector(model)(image)  # which leaves the runtime's idle threads behind
    detector = Detector(model, score_thr=0.06)
    expected = detector(image)
    assert len(expected)
    for method in methods:
        with multiprocessing.get_context(method).Pool(1) as pool:
            for function in [detector, inherited] if method == "fork" else [detector]:
                for found in pool.map_async(function, [image] * 2, chunksize=1).get(100):
                    assert found.names == expected.names and found.plot()
                    assert abs(found.boxes - expected.boxes).max() < 0.01
"""


@pytest.mark.parametrize(
    "model, methods",
    [
        ("m.onnx", ["fork", "spawn"]),
        (STORED / "version1.pth", ["fork"]),
        pytest.param(STORED / "version1.pth", ["spawn"], marks=pytest.mark.slow),
    ],
)
def test_a_detector_works_in_a_process_pool(model, methods, tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_bytes(lzma.decompress((STORED / "version1.onnx.xz").read_bytes()))
    (tmp_path / "pools.py").write_text(POOLS)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("PYTHONPATH", str(REPO))
    command = [sys.executable, "pools.py", model, STORED / "scene.png", *methods]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_a_copy_refuses_a_model_file_that_has_changed(tmp_path):
    (tmp_path / "m.pth").write_bytes((STORED / "version1.pth").read_bytes())
    pickled = pickle.dumps(Detector(tmp_path / "m.pth"))
    (tmp_path / "m.pth").write_bytes(b"trained further")
    with pytest.raises(UserError, match="has changed since"):
        pickle.loads(pickled)(STORED / "scene.png")
