"""Detect objects in images, folders and videos, and write result files and pictures."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a checkpoint, or an .onnx file from `smallobj export`")
    parser.add_argument("sources", nargs="+", type=Path, help="images, videos, folders or patterns")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--format",
        choices=["visdrone", "coco", "yolo", "voc"],
        help="default: visdrone or voc for a model with that dataset's classes, or else coco",
    )
    parser.add_argument("--score-thr", type=float, help="default: the model's own")
    parser.add_argument("--config", help="for a checkpoint from elsewhere, or with your modules")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--no-pictures", action="store_true", help="write the result files only")


def run(args: argparse.Namespace) -> int:
    from .. import Detector
    from ..inference.folders import predict_to_folder
    from ..memory import reuse_freed_memory

    reuse_freed_memory()
    detector = Detector(args.model, args.config, args.score_thr, args.device)
    done = predict_to_folder(
        detector, args.sources, args.out, args.format, pictures=not args.no_pictures
    )
    notes = [f"{path} is saved as {name}." for name, path in done.renamed.items()]
    notes.append(f"{done.objects} objects in {done.images} images. Results are in {args.out}.")
    notes += [f"smallobj: error: {error}" for error in done.failures]
    print(*notes, sep="\n", file=sys.stderr)
    return 2 if done.failures else 0
