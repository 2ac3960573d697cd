"""Say what is in a dataset, what is wrong with it, and how to train on it."""

import argparse
from pathlib import Path

from .options import add_label_arguments, label_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("root", type=Path, help="a dataset, as it was downloaded or exported")
    add_label_arguments(parser)
    parser.add_argument("--train-split", metavar="NAME", help="as you would give it to train")
    parser.add_argument("--val-split", metavar="NAME", help="the same")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: work_dirs/inspect/NAME")


def run(args: argparse.Namespace) -> int:
    from ..api.inspect import inspect

    found = inspect(
        args.root,
        **label_keywords(args),
        train_split=args.train_split,
        val_split=args.val_split,
        out=args.out,
    )
    print(found)
    return 2 if found.faults else 0
