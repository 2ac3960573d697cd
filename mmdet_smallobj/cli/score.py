"""Score result files against labels, with no model."""

import argparse
import json
import sys
from pathlib import Path

from ..errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "split",
        type=Path,
        help="a VisDrone split's folder; or a VOCdevkit, one year of it or one of its image lists",
    )
    parser.add_argument("results", type=Path, help="a folder of that dataset's result files")
    parser.add_argument("--coco", action="store_true", help="add COCO's metrics by size on VOC")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from ..datasets.formats import detect_format
    from ..evaluation import report, visdrone, voc

    layout = detect_format(args.split)
    records = layout.reader.read_split(args.split, layout.test_split)
    if not records[0].labelled:
        raise UserError(f"{args.split} has no labels to score against.")
    if layout.name == "visdrone" and records[0].image is None:
        print("No images here, so ignored regions are not cut at their edges.", file=sys.stderr)
    results = layout.reader.read_results(args.results, [record.name for record in records])
    protocol = {"visdrone": visdrone, "voc": voc}[layout.name]
    scores = protocol.evaluate(records, results, **({"with_coco": True} if args.coco else {}))
    print(json.dumps(scores) if args.json else report.as_text(layout.name, scores))
