"""Trains Ultralytics' YOLO11n from scratch for a set time, and scores it by the data's protocol.

Converting the labels and cutting the tiles are not counted in its time.
"""

import argparse
import json
import os
import time
from pathlib import Path

import matplotlib
import numpy as np
import torch

from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.images import read_image, write_image
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.engine.precision import has_bfloat16
from mmdet_smallobj.evaluation import protocols, summary
from mmdet_smallobj.formats import visdrone
from mmdet_smallobj.formats.dataset import open_dataset


def offline_ultralytics(folder: Path):
    """It calls out for a font, for updates and with statistics, unless it is told not to."""
    (folder / "Ultralytics").mkdir(parents=True, exist_ok=True)
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    (folder / "Ultralytics/Arial.ttf").write_bytes(font.read_bytes())
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(folder))
    import ultralytics

    ultralytics.settings.update(sync=False)
    return ultralytics


def write_yolo(records: list[Record], folder: Path, tile=None, names=visdrone.CLASSES) -> Path:
    """Whole frames, or the tiles that hold objects. Returns the dataset's YAML file."""
    (folder / "labels").mkdir(parents=True, exist_ok=True)
    for record in records:
        image, (width, height) = read_image(record.image), record.size_wh
        w, h = (tile, tile) if tile else (width, height)
        for x in np.linspace(0, width - w, -(-width // w)).astype(int):
            for y in np.linspace(0, height - h, -(-height // h)).astype(int):
                cut = (record.boxes - [x, y, x, y]).clip(0, [w, h, w, h])
                sides, whole = cut[:, 2:] - cut[:, :2], record.boxes[:, 2:] - record.boxes[:, :2]
                keep = sides.prod(1) > 0.4 * whole.prod(1)
                if keep.any():
                    shares = np.hstack([cut[:, :2] + sides / 2, sides]) / [w, h, w, h]
                    rows, name = np.column_stack([record.labels, shares]), f"{record.name}_{x}_{y}"
                    np.savetxt(folder / f"labels/{name}.txt", rows[keep], "%g")
                    write_image(folder / f"images/{name}.jpg", image[y : y + h, x : x + w])
    (folder / "one.txt").write_text(str(next((folder / "images").iterdir()).resolve()))
    content = {"train": "images", "val": "one.txt", "names": names}
    (folder / "data.yaml").write_text(json.dumps({"path": str(folder.resolve()), **content}))
    return folder / "data.yaml"


def decay_by_the_clock(trainer) -> None:
    """Its own schedule moves once an epoch, so a run of an epoch or two would never cool down."""
    spent = min((time.time() - trainer.train_time_start) / (3600 * trainer.args.time), 1)
    for group in trainer.optimizer.param_groups:
        group["lr"] = group["initial_lr"] * (1 - 0.99 * spent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--tile", type=int, help="cut tiles of this side, and test at full size")
    parser.add_argument("--split", default="val", help="the one to score")
    args = parser.parse_args()
    work, data = args.work_dir.resolve(), open_dataset(args.data)
    classes, protocol = data.layout.classes, data.layout.protocol
    ultralytics = offline_ultralytics(work)
    model = ultralytics.YOLO("yolo11n.yaml")
    cores = len(os.sched_getaffinity(0))  # it would leave one idle
    model.add_callback("on_train_epoch_start", lambda trainer: torch.set_num_threads(cores))
    model.add_callback("on_train_batch_start", decay_by_the_clock)
    batch = 16 if args.tile else 4
    schedule = {"optimizer": "AdamW", "lr0": 3e-3, "warmup_bias_lr": 0.0, "warmup_epochs": 0.2}
    model.train(
        data=write_yolo(data.read("train"), work / "data", args.tile, classes),
        **{"time": args.minutes / 60, "imgsz": args.tile or 640, "batch": batch, "nbs": batch},
        **{"cache": "ram", "val": False, "plots": False, "project": work},
        amp="bf16" if has_bfloat16("cpu") else False,
        **schedule,
    )
    model = ultralytics.YOLO(model.trainer.last)
    records, found = data.read(args.split), []
    for record in records:
        size = -(-max(record.size_wh) // 32) * 32 if args.tile else 640
        boxes = model(record.image, imgsz=size, conf=0.001, max_det=500, verbose=False)[0].boxes
        found.append(Detections(boxes.xyxy.numpy(), boxes.conf.numpy(), boxes.cls.long().numpy()))
    metrics = summary.flatten(protocol, protocols.score(protocol, records, found, classes))
    (work / "metrics.json").write_text(json.dumps(metrics))


if __name__ == "__main__":
    main()
