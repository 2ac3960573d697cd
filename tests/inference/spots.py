"""A stand-in for a model that finds coloured squares exactly, and inputs for it."""

import csv
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from mmdet_smallobj import Detector
from mmdet_smallobj.core.bands import Bands
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.thresholds import Thresholds
from mmdet_smallobj.inference import model_file

CLASSES = ("car", "van", "bus")  # blue, green and red


class Spots:
    """A spot's class is its bright channel, and its score that channel's value."""

    batch = 1

    def __init__(self, score_thr):
        self.calls, self.before_call = 0, lambda: None
        self.description = SimpleNamespace(
            classes=CLASSES,
            bands=Bands(),
            gives_points=False,
            thresholds=Thresholds.given(score_thr or 0.5, 3),
            threshold_sentence=lambda: "The threshold.",
        )

    def adjusted(self, zoom, bands):
        self.description.bands = Bands().at(bands)
        return self

    def each(self, scenes, log=None):
        return [self(scene.pixels()) for scene in scenes]

    def __call__(self, image):
        self.before_call()
        self.calls += 1
        rows = []
        for label in range(3):
            coloured = image[..., label].astype(int) - image.min(2) > 60
            for x, y, w, h, _ in cv2.connectedComponentsWithStats(np.uint8(coloured))[2][1:]:
                rows.append([x, y, x + w, y + h, image[y + h // 2, x + w // 2, label] / 255, label])
        rows = np.float32(rows).reshape(-1, 6)
        found = Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int)).best_first()
        return found[self.description.thresholds.passed(found)]


def spot_detector(monkeypatch, weights="spots", **options):
    monkeypatch.setattr(model_file, "open_backend", lambda w, c, score_thr, d: Spots(score_thr))
    return Detector(weights, **options)


def stop_after(detector, calls):
    last = detector.backend.calls + calls

    def check():
        if detector.backend.calls == last:
            detector.backend.before_call = lambda: None
            raise KeyboardInterrupt

    detector.backend.before_call = check
    return pytest.raises(KeyboardInterrupt)


def scene(*labels, shift=0):
    image = np.zeros((48, 128, 3), np.uint8)
    for place, label in enumerate(labels):
        image[16:28, 20 * place + shift : 20 * place + shift + 12, label] = 255
    return image


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(".png", image)[1].tofile(path)
    return path


def write_clip(path, frames, codec="ffv1", ticks=None, rate=10, options=None, **muxing):
    """`ticks` are the frames' times, in units of 1 / `rate`."""
    with (
        path.open("wb") as file,
        av.open(file, "w", muxing.pop("format", None), container_options=muxing) as container,
    ):
        stream = container.add_stream(codec, rate, options=options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "bgr0" if codec == "ffv1" else "yuv420p"
        for tick, image in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_counts(path):
    """The rows that are not zero, by the source's last part and the class."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["count"] != "0"]
    return {(Path(row["source"]).name, row["class"]): int(row["count"]) for row in rows}


def visible_files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in paths
        if not path.name.startswith(".smallobj-")
    }
