"""`smallobj score`, as a whole command, beside pycocotools' and hotcoco's evaluation alone.

Each image gets 500 synthetic detections: its labels, shaken, and many of them repeated. It needs
`pip install hotcoco`.
"""

import argparse
import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from coco_reference import with_hotcoco, with_pycocotools

from mmdet_smallobj.core.boxes import to_xywh, to_xyxy
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.evaluation import coco
from mmdet_smallobj.formats import visdrone
from mmdet_smallobj.formats.dataset import read_split


def shaken(record, rng):
    picks = rng.integers(len(record.labels), size=500)
    boxes = to_xywh(record.boxes[picks])
    boxes += rng.normal(0, 0.15, boxes.shape) * np.tile(boxes[:, 2:], 2)
    labels = np.where(rng.random(500) < 0.7, record.labels[picks], rng.integers(10, size=500))
    return Detections(to_xyxy(boxes.clip(0)), rng.random(500), labels)


def seconds(call):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        call()
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path, help="such as VisDrone2019-DET-val")
    split = parser.parse_args().split
    records, rng = read_split(split, "val"), np.random.default_rng(0)
    found = {record.name: shaken(record, rng) for record in records}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in visdrone.format_results(found).items():
            Path(folder, name).write_text(text)
        command = [sys.executable, "-m", "mmdet_smallobj", "score", split, folder]
        runs = [seconds(lambda: subprocess.check_output(command)) for _ in range(5)]
    results = list(found.values())
    print(f"{len(records)} images × 500 detections, in seconds")
    print(f"smallobj score, both protocols: {statistics.median(runs):.2f}")
    ours = statistics.median(
        seconds(lambda: coco.evaluate(records, results, 10, 500)) for _ in range(3)
    )
    print(f"ours in memory, COCO only: {ours:.2f}")
    for name, peer, rounds in (("hotcoco", with_hotcoco, 3), ("pycocotools", with_pycocotools, 1)):
        runs = [seconds(partial(peer, records, results, 10, [500])) for _ in range(rounds)]
        print(f"{name} in memory, COCO only: {statistics.median(runs):.2f}")
