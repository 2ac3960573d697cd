import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from mmdet_smallobj import Detector, UserError
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.drawing import draw
from mmdet_smallobj.inference.folders import predict_to_folder
from mmdet_smallobj.inference.sources import Video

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


def test_a_folder_with_twin_names_and_a_broken_file(detector, photo, tmp_path):
    for name in ("a.jpg", "a-2.jpg", "deeper/a.JPG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(photo, tmp_path / name)
    (tmp_path / "broken.jpg").write_text("no picture")
    for _ in range(2):  # the second run does not take the first one's pictures as input
        failures = predict_to_folder(detector, [tmp_path], tmp_path / "out").failures
        assert [str(f) for f in failures] == [f"{tmp_path}/broken.jpg cannot be read as an image."]
        assert {p.stem for p in tmp_path.glob("out/*.txt")} == {"a", "a-2", "a-3"}
        assert len(list(tmp_path.glob("out/pictures/*"))) == 3


def test_labels_are_never_overwritten(detector, photo):
    with pytest.raises(UserError, match="not written by smallobj"):
        predict_to_folder(detector, [photo], photo.parents[1] / "annotations")


def write_video(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()


def test_a_video_gives_what_its_frames_give(detector, photo, tmp_path):
    frames = [cv2.imread(str(path)) for path in sorted(photo.parent.iterdir())[:3]]
    write_video(tmp_path / "vol n°1.avi", frames)
    predictions = list(detector.predict(tmp_path))
    assert [(p.name, p.frame) for p in predictions] == [("vol n°1", n) for n in (1, 2, 3)]
    for of_video, of_array in zip(predictions, detector.predict(frames), strict=True):
        assert len(of_video.found) and of_video.found.boxes == pytest.approx(of_array.found.boxes)

    summary = predict_to_folder(detector, [tmp_path / "*.avi"], tmp_path / "out")
    rows = (tmp_path / "out/vol n°1/0000002.txt").read_text().splitlines()
    assert (summary.images, len(rows)) == (3, len(predictions[1].found))
    drawn = Video(tmp_path / "out/pictures/vol n°1.mp4")
    assert (len(list(drawn)), drawn.fps) == (3, 10)


def test_broken_videos_are_reported_after_the_rest(detector, photo, tmp_path):
    write_video(tmp_path / "a.avi", [cv2.imread(str(photo))] * 20)
    whole = (tmp_path / "a.avi").read_bytes()
    (tmp_path / "a.avi").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "b.mp4").write_text("no video")
    (tmp_path / "c.jpg").write_bytes(photo.read_bytes()[:1500])
    shutil.copy(photo, tmp_path / "d[1].jpg")
    names = []
    with pytest.raises(UserError, match=r"(?s)a.avi breaks off.*b.mp4 cannot.*c.jpg cannot"):
        names.extend(p.name for p in detector.predict(tmp_path))
    assert set(names) == {"a", "d[1]"}
    assert [p.name for p in detector.predict(tmp_path / "d[1].jpg")] == ["d[1]"]
