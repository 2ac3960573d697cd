import gc
import tracemalloc

import av
import cv2
import numpy as np
import pandas
import pytest

from mmdet_smallobj import UserError
from mmdet_smallobj.cli import main
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.inference.folders import predict_to_folder
from mmdet_smallobj.inference.lines import Line
from mmdet_smallobj.inference.tracking import Tracker
from tests.inference.spots import (
    CLASSES,
    read_counts,
    save,
    scene,
    spot_detector,
    stop_after,
    visible_files,
    write_clip,
)

BLANK = np.zeros((100, 200, 3), np.uint8)


@pytest.fixture
def detector(monkeypatch):
    return spot_detector(monkeypatch)


def at(*places):
    """Boxes of 10 pixels, from the x and y of their centres and their labels."""
    rows = np.array(places, float).reshape(-1, 3)
    boxes = np.hstack([rows[:, :2] - 5, rows[:, :2] + 5])
    return Detections(boxes, np.full(len(rows), 0.3), rows[:, 2].astype(int), CLASSES)


def ground():
    noise = np.random.default_rng(0).integers(0, 255, (30, 90), np.uint8)
    return np.dstack([cv2.resize(noise, (720, 240), interpolation=cv2.INTER_CUBIC) // 2] * 3)


def test_objects_keep_their_ids_while_the_camera_moves_further_than_they_are_wide(detector):
    still, spots = ground(), [(x, y) for x in range(200, 500, 60) for y in (90, 150)]
    for place, (x, y) in enumerate(spots):
        still[y : y + 6, x : x + 6] = np.eye(3)[place % 2] * 255
    shifts = [round(60 + 50 * np.sin(number / 2)) for number in range(16)]
    frames = (still[:, shift : shift + 560] for shift in shifts)
    spot_of_id = {}
    for shift, prediction in zip(shifts, detector.predict(frames, track=True), strict=True):
        found = prediction.found
        for number, (x, y) in zip(found.ids.tolist(), found.boxes[:, :2].tolist(), strict=True):
            assert spot_of_id.setdefault(number, (x + shift, y)) == (x + shift, y)
    assert sorted(spot_of_id.values()) == spots and sorted(spot_of_id) == list(range(1, 11))
    assert prediction.tracker.counts() == {"car": 5, "van": 5}
    assert all(np.ptp(trail, axis=0).max() < 2 for trail in prediction.tracker.trails())
    assert found.to_pandas()["id"].tolist() == found.to_supervision().tracker_id.tolist()


@pytest.mark.parametrize("rate", [1, 10, 30, 60])
def test_a_flicker_is_no_object_and_a_track_has_one_class(rate):
    tracker = Tracker(CLASSES)
    for number in range(60):
        places = [(20 + number, 20, 2 if number % 3 == 0 else 1)]  # mostly called a van
        places += [(100, 80, 0)] * (number % 4 == 0)  # there all the time, but seldom seen
        places += [(180, 50, 0)] * (number == 30)
        places += [(20, 80, 2)] * (not 30 <= number < 34)  # hidden for a moment
        objects = tracker.update(at(*places), BLANK, number / rate)
    assert tracker.counts() == {"van": 1, "bus": 1}
    assert (objects.ids.tolist(), objects.names) == ([1, 2], ["van", "bus"])


def test_a_second_box_on_an_object_is_not_counted():
    tracker = Tracker(CLASSES)
    for _ in range(20):
        tracker.update(at((50, 50, 0), (52, 50, 1), (100, 50, 0), (107, 50, 0)), BLANK, None)
    assert tracker.counts() == {"car": 3}


def test_a_parked_object_is_known_again_after_a_long_time_out_of_view():
    still, tracker, ids = ground(), Tracker(CLASSES), set()
    for number, shift in enumerate([0] * 5 + [30, 60, 90] + [120] * 20 + [90, 60, 30] + [0] * 5):
        places = [(40 - shift, 100, 0)] if shift < 40 else []
        places += [(40, 180, 1)] * (number > 30)  # which has come in the meantime
        objects = tracker.update(at(*places), still[:, shift : shift + 400], number / 2)
        ids.update(zip(objects.ids.tolist(), objects.names, strict=True))
    assert ids == {(1, "car"), (2, "van")}


def test_crossings_are_counted_once_by_direction_and_between_the_lines_ends():
    tracker = Tracker(CLASSES, Line([100, 70, 100, 0]))
    for number in range(30):
        trembling, there_and_back = 100 + (-1) ** number * 2, 110 - 2 * abs(number - 15)
        places = [(70 + 2 * number, 5, 0), (130 - 2 * number, 25, 1), (trembling, 45, 0)]
        places += [(there_and_back, 65, 2), (70 + 2 * number, 90, 0)]
        tracker.update(at(*places), BLANK, None)
    assert tracker.counts().total() == 5
    assert tracker.crossings() == {"left": {"van": 1, "bus": 1}, "right": {"car": 1, "bus": 1}}
    assert Line([0, 50, 200, 60]).directions == ("up", "down")


def test_a_tracker_keeps_almost_nothing_of_objects_that_have_gone():
    tracker, tiny, sizes = Tracker(CLASSES), BLANK[:8, :8], []
    tracemalloc.start()
    for number in range(240):
        tracker.update(at((number // 4 * 50, 20, 0)), tiny, float(number))
        if number in (79, 239):
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert tracker.counts() == {"car": 60} and sizes[1] - sizes[0] < 40 * 300


@pytest.fixture
def clip(tmp_path):
    """A car and a bus drive right. The bus looks like a van at first, and a van flashes up."""
    frames = [scene(0, 1 if number < 3 else 2, shift=3 * number) for number in range(12)]
    frames[5][2:8, 110:116, 1] = 255
    return write_clip(tmp_path / "road.avi", frames, rate=30)


def test_the_command_writes_tracks_counts_and_crossings(detector, clip, tmp_path, capsys):
    photo, out = save(tmp_path / "photo.png", scene(1)), tmp_path / "out"
    words = ["predict", "spots", clip, photo, "--out", out, "--line", 45, 0, 45, 48]
    assert main(list(map(str, words))) == 0
    expected = [
        [number + 1, place + 1, 20 * place + 3 * number, 16, 12, 12, 1, label + 1, -1, -1]
        for number in range(12)
        for place, label in enumerate([0, 2])
    ]
    assert np.loadtxt(out / "tracks/road.txt", delimiter=",").tolist() == expected
    counts = {("road.avi", "car"): 1, ("road.avi", "bus"): 1, ("photo.png", "van"): 1}
    assert read_counts(out / "counts.csv") == counts
    crossed = pandas.read_csv(out / "crossings.csv").query("count > 0")
    assert crossed.to_numpy().tolist() == [[str(clip), "bus", "right", 1]]
    assert capsys.readouterr().out.splitlines()[-1].split() == ["All", "1", "2", "0", "1"]
    with av.open(out / "pictures/road.mp4") as container:
        last = [frame.to_ndarray(format="bgr24") for frame in container.decode()][-1]
    behind_the_car, on_the_line = last[22 * 6, 15 * 6], last[5 * 6, 45 * 6]
    assert behind_the_car.max() > 60 and on_the_line.min() > 200 and last[40 * 6, 15 * 6].max() < 30


def test_tracking_resumes_within_a_video(detector, clip, tmp_path):
    options = {"line": [45, 0, 45, 48], "resume": True}
    predict_to_folder(detector, [clip], tmp_path / "unbroken", **options)
    with stop_after(detector, 7):
        predict_to_folder(detector, [clip], tmp_path / "out", **options)
    assert len((tmp_path / "out/tracks/road.txt").read_text().splitlines()) == 14
    with av.open(tmp_path / "out/pictures/road.mp4") as container:
        assert len(list(container.decode())) == 7
    with pytest.raises(UserError, match="differs from this one in its line"):
        predict_to_folder(detector, [clip], tmp_path / "out", track=True, resume=True)
    predict_to_folder(detector, [clip], tmp_path / "out", **options)
    assert visible_files(tmp_path / "out") == visible_files(tmp_path / "unbroken")
    assert detector.backend.calls == 24


def test_each_video_has_a_tracker_of_its_own(detector, clip, tmp_path):
    write_clip(tmp_path / "second.avi", [scene(1)] * 4)
    save(tmp_path / "still.png", scene(0))
    last = {prediction.name: prediction for prediction in detector.predict(tmp_path, track=True)}
    assert last["road"].tracker.counts() == {"car": 1, "bus": 1}
    assert last["second"].found.ids.tolist() == [1] and last["second"].found.names == ["van"]
    assert last["still"].tracker is last["still"].found.ids is None


def test_what_cannot_be_tracked_is_refused_before_the_work(detector, clip, tmp_path, monkeypatch):
    out, photo = tmp_path / "out", save(tmp_path / "photo.png", scene(1))
    for reason, model, source, line in [
        ("needs a video", detector, photo, None),
        ("one box for each object", spot_detector(monkeypatch, score_thr=0.01), clip, None),
        ("two points in pixels", detector, clip, [0, 0.5, 1, 0.5]),
        ("is outside .*road.avi, of 128×48", detector, clip, [0, 540, 1920, 540]),
    ]:
        with pytest.raises(UserError, match=reason):
            predict_to_folder(model, [source], out, track=True, line=line)
        with pytest.raises(UserError, match=reason):
            next(model.predict(source, track=True, line=line))
    assert not out.exists()
