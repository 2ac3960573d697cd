"""Train a detector."""

import argparse
import os
import re
import time

from .options import add_config_arguments, config_from


def duration(text: str) -> float:
    """Seconds, from 90s, 15m, 1.5h or 1h30m."""
    part = r"(\d+(?:\.\d+)?)([dhms])"
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    seconds = sum(float(number) * units[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"({part})+", text) or not seconds:
        raise argparse.ArgumentTypeError(f"expected a time like 90s, 15m or 1h30m, but got {text}")
    return seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--load-from", metavar="CKPT", help="start from the weights that fit")
    parser.add_argument("--time", type=duration, help="fit the schedule into this time, as in 15m")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--amp", action="store_true", help="mixed precision")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the rate by the batch")
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CKPT",
        help="go on from CKPT, or from the work directory's last checkpoint if it has one",
    )


def run(args: argparse.Namespace) -> None:
    # The launch scripts set this, so that --time covers the launcher's own start.
    started = float(os.environ.get("SMALLOBJ_STARTED", time.time()))
    cfg = config_from(args, {"load_from": args.load_from, "randomness.seed": args.seed})

    from ..engine import jobs

    jobs.train(
        cfg,
        resume=args.resume,
        time_limit=args.time,
        started=started,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
    )
