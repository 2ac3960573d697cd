"""Every stream here is served by the test itself, on the loopback interface."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mmdet_smallobj import UserError
from mmdet_smallobj.inference import streams
from mmdet_smallobj.inference.folders import predict_to_folder
from mmdet_smallobj.inference.streams import Stream
from tests.inference.spots import read_counts, scene, spot_detector, write_clip

FRAMES = [scene(0, 2, shift=number) for number in range(40)]


@pytest.fixture
def detector(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return spot_detector(monkeypatch)


@contextmanager
def serving(content, status=200, stall=False):
    finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)
            finished.wait(20 if stall else 0)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            finished.set()
            server.shutdown()


def fall_behind(detector):
    """The network takes until the source's reader has reached its end."""
    known = set(threading.enumerate())

    def wait():
        for thread in set(threading.enumerate()) - known:
            if "keep_up" in thread.name:
                thread.join(20)

    detector.backend.before_call = wait


def test_a_slow_model_gets_a_streams_newest_frame(detector, tmp_path):
    fall_behind(detector)
    with serving(write_clip(tmp_path / "a.ts", FRAMES, "libx264").read_bytes()) as host:
        predictions = list(detector.predict(f"http://{host}/live.ts"))
    assert len(predictions) <= 2
    assert (predictions[-1].frame, predictions[-1].time) == (40, pytest.approx(3.9))
    assert predictions[-1].found.boxes[:, 0].min() == pytest.approx(39, abs=1)


def test_a_file_on_a_server_loses_no_frame_and_no_secret_is_written(detector, tmp_path):
    fall_behind(detector)
    out = tmp_path / "out"
    with serving(write_clip(tmp_path / "a.mkv", FRAMES).read_bytes()) as host:
        url = f"http://pilot:sesame@{host}/gate.mkv?key=sesame"
        assert not predict_to_folder(detector, [url], out, "coco", track=True).failures
        with pytest.raises(UserError, match="stream cannot be resumed"):
            predict_to_folder(detector, [url], tmp_path / "other", resume=True)
        predict_to_folder(detector, [url], out, "coco", track=True)
    assert len((out / "tracks/gate.txt").read_text().splitlines()) == 80
    assert read_counts(out / "counts.csv") == {("gate.mkv", "car"): 1, ("gate.mkv", "bus"): 1}
    assert (out / "earlier/1/pictures/gate.mp4").exists()  # a recording cannot be made again
    assert not any(b"sesame" in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_a_stream_that_refuses_or_stalls_is_an_error(detector, tmp_path, monkeypatch):
    with serving(b"", 404) as host, pytest.raises(UserError, match="404") as caught:
        list(detector.predict(f"http://pilot:sesame@{host}/a"))
    assert "sesame" not in str(caught.value)
    monkeypatch.setattr(streams, "_PATIENCE", 0.5)
    content = write_clip(tmp_path / "a.ts", FRAMES * 4, "mpeg2video", rate=25).read_bytes()
    with serving(content, stall=True) as host, pytest.raises(UserError, match="breaks off"):
        list(detector.predict(f"http://{host}/a.ts"))


def test_a_camera_is_read_until_it_stops_and_is_released(detector, monkeypatch):
    events = []

    class Camera:
        def __init__(self, index):
            self.frames = iter(FRAMES if index == 1 else [])

        def read(self):
            return True, next(self.frames, None)

        def release(self):
            events.append("released")

    monkeypatch.setattr(streams.cv2, "VideoCapture", Camera)
    fall_behind(detector)
    *_, last = detector.predict(["camera:1", "camera:2"], lambda error: events.append(str(error)))
    assert (last.name, str(last.path), last.frame) == ("camera-1", "camera:1", 40)
    assert events == ["released", "camera:1 has stopped.", "released", "camera:2 cannot be opened."]


def test_a_streams_name_is_safe_for_a_file():
    stems = {"rtsp://a:b@cam:554/": "cam-554", "rtsp://cam/x/../..": "-", "udp://cam/a.ts?b": "a"}
    assert {address: Stream(address).stem for address in stems} == stems
