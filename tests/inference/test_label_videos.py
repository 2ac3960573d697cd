import shutil
import tracemalloc
from pathlib import Path

import pytest

from mmdet_smallobj import UserError
from mmdet_smallobj.api.label import label
from mmdet_smallobj.formats.dataset import open_dataset
from tests.inference import spots
from tests.inference.spots import save, scene, visible_files, write_clip

FRAMES = [scene(1, shift=10 * place) for place in range(10)]


@pytest.fixture(autouse=True)
def with_a_model_of_spots(monkeypatch, tmp_path):
    spots.spot_detector(monkeypatch)
    monkeypatch.chdir(tmp_path)
    Path("monday").mkdir()


def left_edges():
    """Of each frame's spot, by the frame's path."""
    records = open_dataset("set").read("train")
    return {r.image.relative_to("set/images").as_posix(): r.boxes[0, 0].round(-1) for r in records}


def test_frames_are_taken_by_their_own_times_and_get_their_own_labels():
    write_clip(Path("monday/flight.mkv"), FRAMES, ticks=[0, 1, 2, 3, 4, 20, 21, 22, 23, 24])
    assert label("spots", "monday", out="set", every=0.3).labelled == 5
    expected = {f"monday/flight/flight_{n:06}.jpg": 10 * (n - 1) for n in (1, 4, 6, 7, 10)}
    assert left_edges() == expected
    assert not Path("set/.smallobj-frames").exists()


def test_a_later_run_adds_only_the_frames_that_are_lacking_wherever_the_video_is():
    write_clip(Path("monday/flight.mkv"), FRAMES)
    label("spots", "monday", out="set", every=0.4)
    Path("monday/flight.mkv").rename("monday/moved.mkv")
    shutil.copy("monday/moved.mkv", "monday/twice.mkv")
    done = label("spots", "monday", out="set", every=0.2)
    assert (done.labelled, sorted(left_edges().values())) == (2, [0, 20, 40, 60, 80])


def test_what_a_kill_has_left_is_not_written_through():
    write_clip(Path("monday/flight.mkv"), FRAMES)
    label("spots", "monday", out="set", every=9)
    before = visible_files(Path("set/images"))
    Path("set/.smallobj-frames").mkdir()
    Path("set/.smallobj-frames/0.jpg").hardlink_to(Path("set/images", *before))
    label("spots", "monday", out="set", every=0.5)
    assert before.items() < visible_files(Path("set/images")).items()


def test_a_broken_video_is_named_and_its_good_frames_are_used():
    whole = write_clip(Path("whole.mkv"), FRAMES * 4).read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) * 3 // 4])
    Path("empty.mp4").touch()
    done = label("spots", ["empty.mp4", "cut.mkv"], out="set", every=1.8)
    assert [text.split()[0] for text in done.failures] == ["empty.mp4", "cut.mkv"]
    assert done.images == 2


def test_frames_are_not_held_in_memory():
    peaks = []
    for run, repeats in enumerate((1, 2, 8)):  # the first fills the caches
        clip = write_clip(Path(f"{run}.mkv"), FRAMES * repeats)
        tracemalloc.start()
        label("spots", clip, out=f"set{run}", every=0.1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 60 * FRAMES[0].nbytes / 2


def test_videos_need_an_interval_and_streams_are_refused():
    write_clip(Path("flight.mkv"), FRAMES)
    save(Path("a.png"), scene(1))
    for options, message in [
        ({"photos": "flight.mkv"}, "--every 5"),
        ({"photos": "camera:999", "every": 1}, "Record it"),
        ({"photos": "flight.mkv", "every": 0}, "above 0"),
        ({"photos": "flight.mkv", "every": float("nan")}, "above 0"),
    ]:
        with pytest.raises(UserError, match=message):
            label("spots", out="set", **options)
    assert not Path("set").exists()
    done = label("spots", ".", out="set")
    assert done.images == 1 and "without --every" in done.notes[0]
