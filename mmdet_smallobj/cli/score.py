"""Score any tool's results against labels, with no model."""

import argparse
import json
import sys
from pathlib import Path

from ..errors import UserError
from .options import add_format_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a dataset, or one split's folder, JSON or list")
    parser.add_argument(
        "results", type=Path, help="COCO JSON, or a folder of VisDrone or VOC files"
    )
    parser.add_argument("--split", help="default: the only one, or the one for validation")
    add_format_argument(parser)
    parser.add_argument("--coco", action="store_true", help="add COCO's metrics by size on VOC")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write a page on the errors"
    )


def run(args: argparse.Namespace) -> None:
    from ..evaluation import protocols, summary
    from ..formats.dataset import open_dataset
    from ..formats.results import read_results

    if args.report and args.report.suffix.lower() != ".html":
        raise UserError(f"A report's name ends in .html, but got {args.report}.")
    data = open_dataset(args.data, args.data_format)
    protocol, classes = data.layout.protocol, data.layout.classes
    only = [*data.layout.splits] if len(data.layout.splits) == 1 else []
    records = data.read(args.split or (*only, data.usual_splits()[2])[0])
    if not records[0].labelled:
        raise UserError(f"{args.data} has no labels to score against.")
    notes = data.findings.take()
    if protocol == "visdrone" and records[0].image is None:
        notes.append("No images here, so ignored regions are not cut at their edges.")
    results = read_results(args.results, records, data.layout)
    scores = protocols.score(protocol, records, results, classes, args.coco or None)
    print(json.dumps(scores) if args.json else summary.as_text(protocol, scores))
    if args.report:
        from ..reports.errors_page import write_errors_page

        title = f"{args.results} on {args.data}"
        write_errors_page(args.report, title, records, results, classes, protocol, scores)
        notes.append(f"Wrote {args.report}.")
    sys.stderr.writelines(f"{note}\n" for note in notes)
