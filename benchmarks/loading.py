"""Training samples per second on one core, collated into batches, with warm caches.

The Ultralytics row needs `pip install ultralytics`.
"""

import argparse
import itertools
import tempfile
from importlib.util import find_spec
from pathlib import Path

import cv2
import torch
from mmengine import DefaultScope
from mmengine.dataset import Compose
from mmengine.runner import Runner
from peers.train_ultralytics import offline_ultralytics, write_yolo
from timing import median_ms

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.formats import visdrone
from mmdet_smallobj.formats.dataset import read_split
from mmdet_smallobj.memory import reuse_freed_memory

BATCH = 16


def ours(config: str | Path, data: Path):
    loader = resolve(read_config(config, {"data": str(data)})).train_dataloader
    loader.update(batch_size=BATCH, num_workers=0, persistent_workers=False, pin_memory=False)
    loader = Runner.build_dataloader(loader, seed=0)
    if frames := getattr(step := loader.dataset.pipeline.transforms[0], "frames", None):
        for index in [*range(len(frames))] * 2:  # fill the cache, then map its pages
            step.image(index).max()
    return loader


def stock(data: Path, cached: bool):
    """MMYOLO's YOLOv5 configs leave its cache of 40 images off, and its RTMDet ones turn it on."""
    from mmyolo.datasets.transforms import Mosaic  # after `register`

    loader = ours(Path(__file__).parent / "peers/stock_yolov5n.py", data)
    steps = loader.dataset.pipeline.transforms
    place = next(i for i, step in enumerate(steps) if isinstance(step, Mosaic))
    steps[place].use_cached = cached
    for index in range(steps[place].max_cached_images * cached):  # it makes no mosaic when empty
        Compose(steps[: place + 1])(loader.dataset.get_data_info(index % len(loader.dataset)))
    return loader


def theirs(data: Path, folder: Path):
    offline_ultralytics(folder)
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    write_yolo(read_split(data, "train"), folder)
    settings = get_cfg(overrides={"cache": "ram", "imgsz": 640})
    names = {"names": dict(enumerate(visdrone.CLASSES)), "channels": 3}
    dataset = build_yolo_dataset(settings, str(folder / "images"), BATCH, names)
    return torch.utils.data.DataLoader(dataset, BATCH, True, collate_fn=dataset.collate_fn)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="VisDrone, with its train split")
    args = parser.parse_args()
    reuse_freed_memory()  # as our training does. Here it helps the peers too.
    DefaultScope.get_instance("loading", scope_name="mmyolo")
    with tempfile.TemporaryDirectory() as folder:
        loaders = {
            "our mosaic, 640": ours("yolov5s_visdrone", args.data),
            "MMYOLO's mosaic, 640": stock(args.data, cached=False),
            "MMYOLO's mosaic with its cache, 640": stock(args.data, cached=True),
            "aerial_n's crops": ours("aerial_n", args.data),
        }
        if find_spec("ultralytics"):
            loaders["Ultralytics' mosaic with its RAM cache, 640"] = theirs(args.data, Path(folder))
        torch.set_num_threads(1)
        cv2.setNumThreads(0)
        streams = {
            k: itertools.chain.from_iterable(itertools.repeat(v)) for k, v in loaders.items()
        }
        for name, ms in median_ms({k: v.__next__ for k, v in streams.items()}, rounds=15).items():
            print(f"{name:<46}{1000 * BATCH / ms:6.0f}")


if __name__ == "__main__":
    main()
