import json
import lzma
import os
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pandas
import pytest

from mmdet_smallobj import UserError
from mmdet_smallobj.cli import main
from mmdet_smallobj.formats.table import RESULT_FORMATS
from mmdet_smallobj.inference import run_folder
from mmdet_smallobj.inference.folders import predict_to_folder
from mmdet_smallobj.inference.journal import JOURNAL
from tests.helpers import REPO
from tests.inference.spots import (
    read_counts,
    save,
    scene,
    spot_detector,
    stop_after,
    visible_files,
    write_clip,
)


@pytest.fixture
def detector(monkeypatch):
    return spot_detector(monkeypatch)


@pytest.fixture
def photos(tmp_path):
    for name, labels in {"a": [0, 0, 2], "b": [], "c": [1]}.items():
        save(tmp_path / f"photos/{name}.png", scene(*labels))
    return tmp_path / "photos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_the_command_counts_by_class(detector, photos, out, capsys, monkeypatch):
    monkeypatch.setattr("tests.inference.spots.CLASSES", ("car", "=green", "bus"))
    write_clip(photos / "d.avi", [scene(0), scene(0, 0)])
    assert main(["predict", "spots", str(photos), "--out", str(out)]) == 0
    assert read_counts(out / "counts.csv") == {
        ("a.png", "car"): 2,
        ("a.png", "bus"): 1,
        ("c.png", "'=green"): 1,  # which a spreadsheet would otherwise run
        ("d.avi#1", "car"): 1,
        ("d.avi#2", "car"): 2,
    }
    table = pandas.read_csv(out / "counts.csv")
    assert table.groupby("source")["count"].sum().tolist() == [3, 0, 1, 1, 2]
    printed, said = capsys.readouterr()
    rows = [line.split() for line in printed.splitlines()]
    assert ["car", "2", "1.50"] in rows and ["All", "4", "1.50"] in rows and "threshold" in said

    assert main(["predict", "spots", str(photos), "--out", str(out), "--classes", "bus"]) == 0
    assert pandas.read_csv(out / "counts.csv")["count"].tolist() == [1, 0, 0, 0, 0]


def test_twin_names_a_broken_file_and_our_own_pictures(detector, photos):
    save(photos / "a-2.png", scene(0))
    save(photos / "deeper/a.JPG", scene(0))
    (photos / "broken.jpg").write_text("no picture")
    for out in (photos / "first", photos / "first", photos / "deeper/second"):
        failures = predict_to_folder(detector, [photos], out, "yolo").failures
        assert [str(f) for f in failures] == [f"{photos}/broken.jpg cannot be read as an image."]
        assert {p.stem for p in out.glob("*.txt")} == {"a", "a-2", "a-3", "b", "c"}
        assert len(list(out.glob("pictures/*"))) == 5 and not (out / "earlier").exists()
    (photos / "first").rename(photos / "moved")
    with pytest.warns(UserWarning, match="9 more: drawn by smallobj"):
        assert len(list(detector.predict(photos, on_error=print))) == 5


@pytest.mark.parametrize("file_format", RESULT_FORMATS)
def test_an_odd_name_or_size_does_not_end_the_batch(detector, photos, out, file_format):
    save(photos / os.fsdecode("café.png".encode("cp1252")), scene(0))
    write_clip(photos / os.fsdecode("été.avi".encode("cp1252")), [scene(2)])
    save(photos / "a wide one.png", np.zeros((4, 70_000, 3), np.uint8))
    done = predict_to_folder(detector, [photos], out, file_format)
    assert (done.failures, done.tally.images, done.tally.frames) == ([], 5, 1)
    assert sum(read_counts(out / "counts.csv").values()) == 6
    assert cv2.imread(str(out / "pictures/a wide one.jpg")).shape[1] == 60_000


@pytest.mark.parametrize("name", ["c.txt", "counts.csv", "pictures/c.jpg", "d/0000002.txt"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_users_file_is_never_replaced(detector, photos, out, name, after_a_run):
    write_clip(photos / "d.avi", [scene(0)] * 2)
    if after_a_run:
        predict_to_folder(detector, [photos], out, "yolo")
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    (out / name).write_text("a correction")
    before, calls = visible_files(out), detector.backend.calls
    with pytest.raises(UserError, match=f"{name} was not written by smallobj, or has been edited"):
        predict_to_folder(detector, [photos], out, "yolo")
    assert visible_files(out) == before and detector.backend.calls == calls


def test_a_rerun_that_reads_nothing_replaces_nothing(detector, photos, out):
    predict_to_folder(detector, [photos], out)
    before = visible_files(out)
    for path in photos.iterdir():
        path.write_text("spoilt")
    assert len(predict_to_folder(detector, [photos], out).failures) == 3
    assert visible_files(out) == before


def test_an_earlier_runs_results_are_kept_apart_until_they_are_redone(detector, photos, out):
    predict_to_folder(detector, [photos], out)
    first, notes = visible_files(out), []
    (out / "mine.txt").write_text("not a result")
    predict_to_folder(detector, [photos / "c.png"], out, "yolo", say=notes.append)
    now = {"c.txt", "predicted.names", "counts.csv", "pictures/c.jpg", "mine.txt"}
    assert visible_files(out).keys() == now | {f"earlier/1/{name}" for name in first}
    assert visible_files(out / "earlier/1") == first and "earlier/1" in notes[-1]
    (out / "c.txt").write_text("a correction")
    predict_to_folder(detector, [photos], out, say=notes.append)
    assert (out / "c.txt").read_text() == "a correction" and "c.txt" in notes[-2]
    second = {f"earlier/2/{name}" for name in now - {"c.txt", "mine.txt"}}  # in another format
    assert visible_files(out).keys() == {*first, "c.txt", "mine.txt", *second}


@pytest.mark.parametrize("file_format", RESULT_FORMATS)
def test_a_resumed_run_gives_an_unbroken_ones_files(detector, photos, tmp_path, out, file_format):
    write_clip(photos / "b2.avi", [scene(0, 2, shift=n) for n in range(6)])
    predict_to_folder(detector, [photos], tmp_path / "unbroken", file_format)
    (photos / "a.png").rename(tmp_path / "a.png")  # which is to come later, and sorts first
    for calls in (3, 2):
        with stop_after(detector, calls):
            predict_to_folder(detector, [photos], out, file_format, resume=True)
        with (out / JOURNAL).open("ab") as journal:
            journal.write(b'{"name": "b2", "fra')
    assert read_counts(out / "counts.csv")["b2.avi#4", "bus"] == 1
    (tmp_path / "a.png").rename(photos / "a.png")
    (out / "pictures/b.jpg").unlink()
    for _ in range(2):
        predict_to_folder(detector, [photos], out, file_format, resume=True)
        assert visible_files(out) == visible_files(tmp_path / "unbroken")
        assert detector.backend.calls == 2 * 9


def test_another_run_is_not_resumed(detector, photos, tmp_path, out, monkeypatch):
    (tmp_path / "m").write_text("weights")
    detector = spot_detector(monkeypatch, tmp_path / "m")
    predict_to_folder(detector, [photos], out)
    before = visible_files(out)

    def refused(reason, detector, sources=photos, **options):
        with pytest.raises(UserError, match=f"cannot be resumed.*{reason}"):
            predict_to_folder(detector, [sources], out, resume=True, **options)
        assert visible_files(out) == before

    refused("thresholds", spot_detector(monkeypatch, tmp_path / "m", score_thr=0.7))
    refused("classes", spot_detector(monkeypatch, tmp_path / "m", classes="bus"))
    refused("zoom", spot_detector(monkeypatch, tmp_path / "m", zoom=2))
    refused("bands", spot_detector(monkeypatch, tmp_path / "m", bands=[3, 2, 1]))
    refused("format", detector, file_format="yolo")
    refused("pictures", detector, pictures=False)
    refused("b.png as the source", detector, photos / "a.png")
    refused("a.png as the source", detector, shutil.copytree(photos, tmp_path / "others"))
    (tmp_path / "m").write_text("other weights")
    refused("model", spot_detector(monkeypatch, tmp_path / "m"))
    save(photos / "c.png", scene(0, 1, 2))
    refused("c.png has changed", detector)


def test_whole_run_files_appear_meanwhile_and_a_second_run_is_refused(
    detector, photos, out, monkeypatch
):
    monkeypatch.setattr(run_folder, "_LEAST_PAUSE", 0)
    write_clip(photos / "d.avi", [scene(0)] * 5)
    seen = []

    def look():
        if detector.backend.calls == 7:
            seen.extend(json.loads((out / "detections.json").read_text())["annotations"])
            with pytest.raises(UserError, match="Another `predict` is writing"):
                predict_to_folder(detector, [photos], out)

    detector.backend.before_call = look
    predict_to_folder(detector, [photos], out)
    assert len(seen) >= 3


def test_signals_lose_nothing(tmp_path):
    stored = REPO / "tests/stored"
    (tmp_path / "m.onnx").write_bytes(lzma.decompress((stored / "version1.onnx.xz").read_bytes()))
    (tmp_path / "photos").mkdir()
    for number in range(60):
        shutil.copy(stored / "scene.png", tmp_path / f"photos/{number}.png")
    words = ["predict", tmp_path / "m.onnx", tmp_path / "photos", "--format", "coco", "--resume"]
    words = [*map(str, words), "--score-thr", "0.06", "--out"]
    out, drawn = tmp_path / "out", 0
    for number, status in [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9)]:
        with subprocess.Popen(
            [sys.executable, "-m", "mmdet_smallobj", *words, out],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while len(list(out.glob("pictures/*.jpg"))) < drawn + 2 and process.poll() is None:
                time.sleep(0.005)
            process.send_signal(number)
        drawn = len(list(out.glob("pictures/*.jpg")))
        assert process.returncode == status and (out / JOURNAL).read_text().count("rows") >= drawn
        if number != signal.SIGKILL:
            assert len(json.loads((out / "detections.json").read_text())["images"]) == drawn
    assert main([*words, str(out)]) == main([*words, str(tmp_path / "unbroken")]) == 0
    assert visible_files(out) == visible_files(tmp_path / "unbroken")
