"""Say what is in a dataset, what is wrong with it, and how to train on it."""

import argparse
from pathlib import Path

from .options import add_format_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("root", type=Path, help="a dataset, as it was downloaded or exported")
    add_format_argument(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: work_dirs/inspect/NAME")


def run(args: argparse.Namespace) -> int:
    from ..formats.survey import survey
    from ..reports.survey_page import report_survey

    found = survey(args.root, args.data_format)
    folder = args.out or Path("work_dirs/inspect", args.root.resolve().name)
    print(
        report_survey(found, folder, ["--data-format", args.data_format] * bool(args.data_format))
    )
    return 2 if found.faults else 0
