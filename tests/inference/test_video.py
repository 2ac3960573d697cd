import os
import shutil
import subprocess

import av
import cv2
import numpy as np
import pytest

from mmdet_smallobj import UserError
from mmdet_smallobj.inference.folders import predict_to_folder
from mmdet_smallobj.inference.video import read_video
from tests.inference.spots import save, scene, spot_detector, stop_after, write_clip

FRAMES = [scene(0, 2, shift=2 * n) for n in range(20)]
CODECS = {
    "mp4": "libx264",
    "mov": "mpeg4",
    "mkv": "libx264",
    "webm": "libvpx",
    "avi": "mpeg4",
    "ts": "libx264",
    "m2ts": "mpeg2video",
    "mpg": "mpeg1video",
    "wmv": "wmv2",
    "flv": "libx264",
}


@pytest.fixture
def detector(monkeypatch):
    return spot_detector(monkeypatch)


def read_all(path):
    """The frames' numbers, and the error that ended them."""
    numbers = []
    try:
        numbers.extend(number for number, _, _ in read_video(path))
    except UserError as error:
        return numbers, str(error)
    return numbers, None


def remux(source, target, change=lambda packet: None, rotation=0):
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        if rotation:
            stream.set_display_rotation(rotation)
        for packet in (packet for packet in old.demux() if packet.size):
            packet = change(packet) or packet
            packet.stream = stream
            new.mux(packet)
    return target


@pytest.mark.parametrize("suffix", CODECS)
def test_each_container_gives_its_frames_and_times(detector, tmp_path, suffix):
    write_clip(tmp_path / f"a.{suffix}", FRAMES, CODECS[suffix], rate=25)
    predictions = list(detector.predict(tmp_path))
    assert [p.frame for p in predictions] == list(range(1, 21))
    assert [p.time for p in predictions] == pytest.approx(np.arange(20) / 25, abs=1e-3)
    for prediction, frame in zip(predictions, FRAMES, strict=True):
        assert np.abs(prediction.image.astype(int) - frame).mean() < 3


def test_a_trimmed_video_is_whole(tmp_path):
    def earlier(packet):  # times below zero become an edit list that hides their frames
        shift = round(0.7 / packet.time_base)
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift

    trimmed = remux(write_clip(tmp_path / "a.mp4", FRAMES, "libx264"), tmp_path / "b.mp4", earlier)
    assert read_all(trimmed) == (list(range(1, 14)), None)


def test_a_video_is_turned_upright_as_opencv_turns_it(tmp_path):
    source = write_clip(tmp_path / "a.mp4", FRAMES[:2], "libx264")
    for rotation in (90, 180, -90):
        path = remux(source, tmp_path / "b.mp4", rotation=rotation)
        (_, _, ours), theirs = next(read_video(path)), cv2.VideoCapture(str(path)).read()[1]
        assert ours.shape[0] == (48 if rotation == 180 else 128)
        assert np.abs(ours.astype(int) - theirs).mean() < 2


def test_a_glitch_is_reported_and_the_frames_after_it_keep_their_numbers(tmp_path):
    def spoil(packet):
        if round(packet.pts * packet.time_base * 10) == 7:
            junk = av.Packet(b"\xff" * packet.size)
            junk.pts, junk.dts, junk.time_base = packet.pts, packet.dts, packet.time_base
            junk.duration = packet.duration
            return junk

    source = write_clip(tmp_path / "a.mp4", FRAMES, "libx264", options={"g": "1"})
    numbers, error = read_all(remux(source, tmp_path / "b.mp4", spoil))
    assert numbers == [n for n in range(1, 21) if n != 8] and "b.mp4 is damaged" in error


@pytest.mark.parametrize("suffix", ["avi", "mkv", "mp4"])
def test_a_video_that_breaks_off_is_reported(tmp_path, suffix):
    noise = list(np.random.default_rng(0).integers(0, 255, (20, 48, 64, 3), np.uint8))
    muxing = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_clip(tmp_path / f"a.{suffix}", noise, "mpeg4", **muxing)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    numbers, error = read_all(path)
    assert 2 < len(numbers) < 18 and "breaks off" in error


def test_broken_files_are_reported_after_the_rest(detector, tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    (tmp_path / "b.jpg").write_bytes(cv2.imencode(".jpg", FRAMES[0])[1][:300])
    (tmp_path / "c.mp4").write_text("ffconcat version 1.0\nfile other.bin\n")
    shutil.move(write_clip(tmp_path / "other.avi", FRAMES), tmp_path / "other.bin")
    save(tmp_path / "d[1].png", FRAMES[0])
    names = []
    with pytest.raises(UserError, match=r"(?s)a.mp4 cannot.*b.jpg cannot.*c.mp4 cannot"):
        names.extend(p.name for p in detector.predict(tmp_path / "*.[mjp]*"))
    assert names == [p.name for p in detector.predict(tmp_path / "d[1].png")] == ["d[1]"]


def test_the_drawn_video_is_h264_and_keeps_uneven_times(detector, tmp_path):
    ticks = [0, 1, 2, 9, 10, 30]
    frames = [np.pad(frame, [(0, 1), (0, 1), (0, 0)]) for frame in FRAMES[:6]]
    clip = write_clip(tmp_path / "vol n°1.mkv", frames, ticks=ticks)
    predict_to_folder(detector, [clip], tmp_path / "out", "yolo")
    assert len((tmp_path / "out/vol n°1/0000006.txt").read_text().splitlines()) == 2
    with av.open(tmp_path / "out/pictures/vol n°1.mp4") as container:
        codec, drawn = container.streams.video[0].codec_context, list(container.decode())
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert [frame.time for frame in drawn] == pytest.approx(np.array(ticks) / 10)
    assert read_all(tmp_path / "out/pictures/vol n°1.mp4") == ([1, 2, 3, 4, 5, 6], None)
    red_spot = drawn[0].to_ndarray(format="bgr24")[110, 130]
    assert red_spot == pytest.approx([0, 0, 255], abs=6)


PAGE = """<video src="out/pictures/a.mp4" muted autoplay
  onended="console.log('RESULT', this.videoWidth, this.duration.toFixed(1)); window.close()"
  onerror="console.log('RESULT', this.error.message); window.close()"></video>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_stopped_runs_video_plays_in_chromium(detector, tmp_path):
    clip = write_clip(tmp_path / "a.avi", FRAMES)
    with stop_after(detector, 12):
        predict_to_folder(detector, [clip], tmp_path / "out", track=True)
    (tmp_path / "page.html").write_text(PAGE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync enable-logging=stderr"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    log = subprocess.run(command, capture_output=True, text=True, timeout=120).stderr
    assert "RESULT 768 1.2" in log
