"""`Detector` beside SAHI, over the same aerial_n weights: file to boxes. Needs `pip install sahi`.

The large images are mosaics of the split's most common frames. Their detections are handed back to
those frames for scoring, because the protocol reads only 500 an image.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import DEVICE, machine

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj import Detector
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.images import read_image, write_image
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.evaluation.visdrone import evaluate
from mmdet_smallobj.formats.dataset import read_split

SCORE_THR = 0.05
ONE_IMAGE = """
import re, sys, time, pathlib, mmdet_smallobj
detector, start = mmdet_smallobj.Detector(sys.argv[1], score_thr=0.05), time.perf_counter()
detector(sys.argv[2])
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(f"{time.perf_counter() - start:.1f} s, peak {int(peak) / 2**20:.2f} GiB")
"""


def sahi(checkpoint: str, tile: int, folder: Path):
    """Its defaults: a fifth of overlap, one more pass over the whole image, and its own merging."""
    from sahi.models.mmdet import MmdetDetectionModel
    from sahi.predict import get_sliced_prediction

    logging.getLogger("sahi").setLevel(logging.ERROR)
    cfg = resolve(read_config("aerial_n", {"model.test_cfg.score_thr": SCORE_THR}))
    del cfg.model.tiling
    cfg.model.type = "YOLODetector"
    cfg.model.data_preprocessor.update(pad_size_divisor=32, pad_value=114 / 255)  # once normalised
    cfg.test_dataloader.dataset.pipeline = [
        {"type": "LoadImageFromFile"},
        {"type": "Resize", "scale": (tile, tile), "keep_ratio": True},
        {"type": "mmdet.PackDetInputs"},
    ]
    cfg.dump(folder / "sahi.py")
    paths = {"model_path": checkpoint, "config_path": str(folder / "sahi.py")}
    model = MmdetDetectionModel(
        **paths, device=DEVICE, confidence_threshold=SCORE_THR, scope="mmyolo"
    )

    def detect(path: Path) -> Detections:
        found = get_sliced_prediction(
            str(path), model, tile, tile, verbose=0
        ).object_prediction_list
        rows = np.array([[*x.bbox.to_xyxy(), x.score.value, x.category.id] for x in found])
        rows = rows.reshape(-1, 6)
        return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int)).best_first()

    return detect


def mosaic(records, columns: int, path: Path):
    """Returns the path, and each frame's record and corner in it."""
    frames = [read_image(record.image) for record in records]
    rows = [np.hstack(frames[i : i + columns]) for i in range(0, len(frames), columns)]
    write_image(path, np.vstack(rows))
    corners = [np.array([i % columns, i // columns]) for i in range(len(records))]
    return path, [(r, corner * r.size_wh) for r, corner in zip(records, corners, strict=True)]


def compare(title: str, images, rivals) -> None:
    seconds, records, found = Counter(), [], {name: [] for name in rivals}
    for path, parts in images:
        records += [record for record, _ in parts]
        for name, detect in rivals.items():
            start = time.perf_counter()
            everything = detect(path)
            seconds[name] += (time.perf_counter() - start) / len(images)
            for record, corner in parts:
                moved = replace(everything, boxes=everything.boxes - np.tile(corner, 2))
                centres = (moved.boxes[:, :2] + moved.boxes[:, 2:]) / 2
                found[name].append(moved[((centres >= 0) & (centres < record.size_wh)).all(1)])
    print(f"{title}, {len(images)} of them")
    for name, spent in seconds.items():
        ap = evaluate(records, found[name], with_coco=False)["AP"]
        print(f"  {name:<14}{spent:7.2f} s {spent / seconds['checkpoint']:5.2f}×  AP {ap:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a trained aerial_n")
    parser.add_argument("split", type=Path, help="such as VisDrone2019-DET-val")
    parser.add_argument("--export", help="the same model, from `smallobj export`")
    parser.add_argument("--tiles", type=int, nargs="+", default=[640, 1024, 1408])
    parser.add_argument("--frames", type=int, default=30)
    args = parser.parse_args()
    records = read_split(args.split, "val")
    common = Counter(record.size_wh for record in records).most_common(1)[0][0]
    alike = [record for record in records if record.size_wh == common]
    models = {"checkpoint": args.checkpoint} | ({"export": args.export} if args.export else {})
    print(f"{machine()}. Seconds an image, and VisDrone AP at a threshold of {SCORE_THR}.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rivals = {name: Detector(path, score_thr=SCORE_THR) for name, path in models.items()}
        rivals |= {f"SAHI {tile}": sahi(args.checkpoint, tile, folder) for tile in args.tiles}
        for detect in rivals.values():
            detect(records[-1].image)
        frames = records[:: max(len(records) // args.frames, 1)]
        compare("Frames", [(r.image, [(r, np.zeros(2))]) for r in frames], rivals)
        compare("3×3 frames", [mosaic(alike[:27:3], 3, folder / "9.jpg")], rivals)
        compare("4×5 frames", [mosaic(alike[1:60:3], 4, folder / "20.jpg")], rivals)
        for columns, count in ((4, 20), (12, 192)):
            path, _ = mosaic((alike * count)[:count], columns, folder / "huge.jpg")
            pixels = count * np.prod(common)
            print(
                f"{pixels / 1e6:.0f} megapixels, {3 * pixels / 2**30:.2f} GiB: ", end="", flush=True
            )
            subprocess.run([sys.executable, "-c", ONE_IMAGE, args.checkpoint, path], check=True)


if __name__ == "__main__":
    main()
