"""Score a checkpoint on a dataset, and write its result files."""

import argparse

from ..api.test import test
from .options import add_job_arguments, job_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [CONFIG] MODEL [options]"
    parser.add_argument(
        "first", metavar="CONFIG", help="optional: for --tta, or a checkpoint from elsewhere"
    )
    second = parser.add_argument("second", metavar="MODEL", help="a checkpoint, or named weights")
    second.required = False  # with nargs="?", no option could stand between the two
    add_job_arguments(parser)
    parser.add_argument("--split", help="another split than the config's, such as test-dev")
    parser.add_argument("--coco", action="store_true", help="add COCO's metrics by size on VOC")
    parser.add_argument("--tta", action="store_true", help="test-time augmentation")
    parser.add_argument("--out", metavar="FILE.pkl", help="dump predictions for mmdet's tools")
    parser.add_argument("--show", action="store_true", help="show each image in a window")
    parser.add_argument("--show-dir", help="save drawn images here, under the log's folder")
    parser.add_argument("--wait-time", type=float, default=2, help="seconds to show each image")


def run(args: argparse.Namespace) -> None:
    config, model = (args.first, args.second) if args.second else (None, args.first)
    names = ("split", "coco", "tta", "out", "show", "show_dir", "wait_time")
    test(
        model, config=config, **{name: getattr(args, name) for name in names}, **job_keywords(args)
    )
