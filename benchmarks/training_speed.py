"""Training images per second of the R-FPN paper's full model, loading included.

The peer is the same network as MMYOLO would train it: on its pipeline, with its average of the
weights, in torch's default memory layout, and with mmcv's deformable operator. Without a compiled
mmcv, torchvision's operator stands in for that. On a GPU, a third row has `cuda_graph=True`.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from deform_conv import PEERS, STOCK
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from timing import DEVICE, machine

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.ops import deform_conv

IMAGES = 256  # so few that the warm-up fills our cache, as a long run's first epoch does


@HOOKS.register_module()
class ClockHook(Hook):
    """The loop waits for each step's losses, so a GPU has finished when this is called."""

    def before_train(self, runner):
        runner.step_ends = []

    def after_train_iter(self, runner, **unused):
        runner.step_ends.append(time.perf_counter())


def train(args: argparse.Namespace) -> None:
    """A process for each side, because one of them changes how memory is allocated."""
    settings = {"data": args.data, "epochs": 1, "width": args.width}
    cfg = read_config("yolov5s_rfpn_cem_csma_visdrone", settings)
    cfg.update(work_dir=args.work_dir, val_cfg=None, val_dataloader=None, val_evaluator=None)
    cfg.default_hooks.checkpoint = None
    cfg.custom_hooks.append({"type": "ClockHook"})
    loader, samples = cfg.train_dataloader, args.batch * (args.warm_up + args.steps)
    loader.batch_size, loader.dataset.indices = args.batch, min(samples, IMAGES)
    loader.sampler.repeats = math.ceil(samples / IMAGES)
    cfg.cuda_graph = args.side == "graphs"
    if args.side == "stock":
        stock = read_config(Path(__file__).parent / "peers/stock_yolov5n.py").train_dataloader
        loader.collate_fn, loader.dataset.pipeline = stock.collate_fn, stock.dataset.pipeline
        cfg.channels_last, cfg.custom_hooks[0]["ema_type"] = False, "ExpMomentumEMA"
        deform_conv.portable = PEERS[STOCK]
        jobs.reusing_freed_memory = nullcontext
    ends = jobs.train(cfg, amp=args.amp).step_ends[args.warm_up - 1 :]
    speed = args.batch * args.steps / (ends[args.steps] - ends[0])
    Path(args.work_dir, "speed").write_text(str(speed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help=f"VisDrone, with at least {IMAGES} training images")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument(
        "--warm-up", type=int, default=2, help="untimed steps; on a GPU, more than workers prefetch"
    )
    parser.add_argument("--width", type=float, default=0.5)
    parser.add_argument("--amp", action="store_true", help="mixed precision, on both sides")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--work-dir", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        return train(args)
    print(f"{machine()}. Batch {args.batch}. The peer has {STOCK}'s operator.", flush=True)
    speeds = {}
    for side in ("ours", "stock", *["graphs"] * (DEVICE == "cuda")):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, *sys.argv, "--side", side, "--work-dir", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            speeds[side] = float(Path(folder, "speed").read_text())
        print(f"{side:<8}{speeds[side]:.2f} images/s", flush=True)
    print(f"Ours is {speeds['ours'] / speeds['stock']:.2f}× as fast.")


if __name__ == "__main__":
    main()
