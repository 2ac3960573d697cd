"""Training images per second of the R-FPN paper's full model, loading included.

The peer is the same network on MMYOLO's pipeline, in torch's default memory layout, with mmcv's
deformable operator. Run this in an environment with a compiled mmcv.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import machine

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.ops import deform_conv

WARM_UP = 2


def train(args: argparse.Namespace) -> None:
    """A process for each side, because one of them changes how memory is allocated."""
    cfg = read_config("yolov5s_rfpn_cem_csma_visdrone", {"data": args.data, "epochs": 1})
    cfg.update(work_dir=args.work_dir, val_cfg=None, val_dataloader=None, val_evaluator=None)
    cfg.default_hooks.update(checkpoint=None, logger={"type": "LoggerHook", "interval": 1})
    cfg.log_processor.window_size = 1
    loader = cfg.train_dataloader
    loader.batch_size, loader.dataset.indices = args.batch, args.batch * (WARM_UP + args.steps)
    if args.side == "stock":
        stock = read_config(Path(__file__).parent / "peers/stock_yolov5n.py").train_dataloader
        loader.collate_fn, loader.dataset.pipeline = stock.collate_fn, stock.dataset.pipeline
        cfg.channels_last = False
        deform_conv.portable = deform_conv.with_mmcv
        jobs.reuse_freed_memory = lambda: None
    jobs.train(cfg)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="VisDrone, with its train split")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--work-dir", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        return train(args)
    print(machine())
    for side in ("ours", "stock"):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, *sys.argv, "--side", side, "--work-dir", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            lines = next(Path(folder).rglob("scalars.json")).read_text().splitlines()
            seconds = statistics.mean(json.loads(line)["time"] for line in lines[WARM_UP:])
            print(f"{side:<8}{args.batch / seconds:.2f} images/s")


if __name__ == "__main__":
    main()
