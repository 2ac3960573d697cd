"""Train a detector."""

import argparse
import os
import signal
import time
from typing import NoReturn

from ..api.train import train
from ..errors import Interrupted
from .options import add_job_arguments, job_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a name that `smallobj configs` lists")
    add_job_arguments(parser)
    parser.add_argument("--load-from", metavar="CKPT", help="start from the weights that fit")
    parser.add_argument("--time", help="fit the schedule into this time, as in 15m")
    parser.add_argument("--zoom", type=float, help="magnify images by this (default: by the data)")
    parser.add_argument(
        "--bands", nargs="+", type=int, metavar="N", help="the bands to use (default: all)"
    )
    parser.add_argument("--seed", type=int)
    parser.add_argument("--amp", action="store_true", help="mixed precision")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the rate by the batch")
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="CKPT",
        help="go on from CKPT, or from the work directory's last checkpoint if it has one",
    )


def _exit_on(number: int, frame: object) -> NoReturn:
    raise Interrupted(number)


def run(args: argparse.Namespace) -> None:
    # The launch scripts set this, so that --time covers the launcher's own start.
    started = float(os.environ.get("SMALLOBJ_STARTED", time.time()))
    names = ("load_from", "time", "resume", "zoom", "bands", "seed", "amp", "auto_scale_lr")
    options = {name: getattr(args, name) for name in names} | job_keywords(args)
    earlier = signal.signal(signal.SIGTERM, _exit_on)
    try:
        done = train(args.config, numbered=False, started=started, **options)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    if os.environ.get("RANK", "0") == "0":
        print(f"The best weights are {done.best}.")
