"""Score any tool's results against labels, with no model."""

import argparse
import json
from pathlib import Path

from .options import add_label_arguments, label_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a dataset, or one split's folder, JSON or list")
    parser.add_argument("results", type=Path, help="a file of detections, or a folder of them")
    parser.add_argument("--split", help="default: the only one, or the one for validation")
    add_label_arguments(parser)
    parser.add_argument(
        "--format", metavar="NAME", help="which results to read, where a folder has several kinds"
    )
    parser.add_argument("--coco", action="store_true", help="add COCO's metrics by size on VOC")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write a page on the errors"
    )


def run(args: argparse.Namespace) -> None:
    from ..api.score import score
    from ..evaluation import summary

    scores = score(
        args.data,
        args.results,
        split=args.split,
        **label_keywords(args),
        format=args.format,
        coco=args.coco,
        report=args.report,
    )
    print(json.dumps(scores) if args.json else summary.as_text(scores.protocol, scores))
