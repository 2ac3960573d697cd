"""Seconds for a batch of aerial_n's crops, from 2,000 photos that are ten times the cache.

The photos are of 20 megapixels, pieced together from VisDrone's frames. Ten are distinct, and the
others are links to those, which the loader cannot tell.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from mmengine import DefaultScope
from mmengine.runner import Runner

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.core.boxes import to_xywh
from mmdet_smallobj.core.images import read_record
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.formats.dataset import read_split
from mmdet_smallobj.memory import reuse_freed_memory

FRAME_WH, COLUMNS, ROWS, DISTINCT = (1360, 765), 4, 5, 10


def write_photos(data: Path, out: Path, count: int) -> None:
    frames = itertools.cycle(r for r in read_split(data, "train") if r.size_wh == FRAME_WH)
    for number in range(DISTINCT):
        parts, rows = [next(frames) for _ in range(COLUMNS * ROWS)], []
        for place, part in enumerate(parts):
            corner = np.multiply(divmod(place, COLUMNS)[::-1], FRAME_WH)
            boxes = to_xywh(part.boxes + np.tile(corner, 2))
            rows += [[*box, 1, c + 1, 0, 0] for box, c in zip(boxes, part.labels, strict=True)]
        pixels = np.reshape([read_record(part) for part in parts], (ROWS, COLUMNS, -1, 1360, 3))
        cv2.imwrite(str(out / f"{number}.jpg"), np.vstack([np.hstack(row) for row in pixels]))
        np.savetxt(out / f"{number}.txt", rows, "%d", ",")
    for split, photos in {"train": count, "val": 1}.items():
        for folder, suffix in {"images": "jpg", "annotations": "txt"}.items():
            (links := out / "data" / split / folder).mkdir(parents=True)
            for number in range(photos):
                (links / f"{number}.{suffix}").symlink_to(out / f"{number % DISTINCT}.{suffix}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="VisDrone, with its train split")
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--batches", type=int, default=400)
    args = parser.parse_args()
    reuse_freed_memory()
    cv2.setNumThreads(0)
    DefaultScope.get_instance("big_photos", scope_name="mmyolo")
    tenth_gib = args.photos * np.prod(FRAME_WH) * COLUMNS * ROWS * 3 / 10 / 2**30
    with tempfile.TemporaryDirectory() as folder:
        write_photos(args.data, Path(folder), args.photos)
        settings = {"data": f"{folder}/data", "zoom": 1.4}
        loader = resolve(read_config("aerial_n", settings)).train_dataloader
        loader.dataset.pipeline[0].cache_gib = float(tenth_gib)
        loader.update(num_workers=0, persistent_workers=False, pin_memory=False)
        batches = itertools.islice(Runner.build_dataloader(loader, seed=0), args.batches)
        seconds = np.diff([time.perf_counter(), *(time.perf_counter() for _ in batches)])
    print(f"The first 20 batches, which fill the pool: {seconds[:20].sum():.1f} s in all.")
    print(f"The mean of the others: {seconds[20:].mean():.3f} s for {loader.batch_size} crops.")


if __name__ == "__main__":
    main()
