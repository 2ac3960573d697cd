"""Score a checkpoint on a dataset, and write its result files."""

import argparse

from .options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("checkpoint")
    parser.add_argument("--split", help="another split than the config's, such as test-dev")
    parser.add_argument("--coco", action="store_true", help="add COCO's metrics by size on VOC")
    parser.add_argument("--tta", action="store_true", help="test-time augmentation")
    parser.add_argument("--out", metavar="FILE.pkl", help="dump predictions for mmdet's tools")
    parser.add_argument("--show", action="store_true", help="show each image in a window")
    parser.add_argument("--show-dir", help="save drawn images here, under the log's folder")
    parser.add_argument("--wait-time", type=float, default=2, help="seconds to show each image")


def run(args: argparse.Namespace) -> None:
    cfg = config_from(args, {"load_from": args.checkpoint})

    from mmdet.engine.hooks.utils import trigger_visualization_hook

    from ..engine import jobs

    if args.show or args.show_dir:
        cfg = trigger_visualization_hook(cfg, args)
    jobs.test(cfg, split=args.split, tta=args.tta, coco=args.coco, out=args.out)
