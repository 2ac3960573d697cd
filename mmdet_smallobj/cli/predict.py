"""Detect objects in images and folders, and write result files and pictures."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a checkpoint")
    parser.add_argument("sources", nargs="+", type=Path, help="images, or folders of them")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--format",
        choices=["visdrone", "coco", "yolo", "voc"],
        help="default: visdrone or voc for a model with that dataset's classes, or else coco",
    )
    parser.add_argument("--score-thr", type=float, default=0.25, help="0.25; for scoring, 0.001")
    parser.add_argument("--config", help="for a checkpoint from elsewhere, or with your modules")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--no-pictures", action="store_true", help="write the result files only")


def run(args: argparse.Namespace) -> int:
    from .. import Detector
    from ..inference.folders import predict_to_folder

    detector = Detector(args.model, args.config, args.score_thr, args.device)
    predictions, failures = predict_to_folder(
        detector, args.sources, args.out, args.format, pictures=not args.no_pictures
    )
    notes = [f"{p.image} is saved as {p.name}." for p in predictions if p.name != p.image.stem]
    objects = sum(len(p.found) for p in predictions)
    notes.append(f"{objects} objects in {len(predictions)} images. Results are in {args.out}.")
    print(*notes, *(f"smallobj: error: {error}" for error in failures), sep="\n", file=sys.stderr)
    return 2 if failures else 0
