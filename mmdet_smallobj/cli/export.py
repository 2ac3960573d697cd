"""Write a checkpoint as ONNX, and check the file against torch."""

import argparse
from pathlib import Path

from ..api.export import export
from .options import add_label_arguments, label_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.onnx")
    parser.add_argument("--int8", action="store_true", help="quantise, and report the AP it costs")
    parser.add_argument("--data", type=Path, metavar="ROOT", help="the dataset for --int8")
    add_label_arguments(parser)
    parser.add_argument("--config", help="for a checkpoint from elsewhere, or with your modules")


def run(args: argparse.Namespace) -> None:
    written = export(
        args.checkpoint,
        args.out,
        int8=args.int8,
        data=args.data,
        config=args.config,
        **label_keywords(args),
    )
    print(*written.report, f"Wrote {written.path}.", sep="\n")
