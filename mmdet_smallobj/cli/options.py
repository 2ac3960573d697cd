"""The options that commands share."""

import argparse
import os
from typing import Any

from ..errors import UserError


def add_format_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-format",
        metavar="NAME",
        help="which labels to read, where the dataset has them in several formats",
    )
    parser.add_argument(
        "--ignore-classes",
        nargs="+",
        metavar="NAME",
        help="labels that are neither objects nor background, such as DontCare",
    )


def add_label_arguments(parser: argparse.ArgumentParser) -> None:
    add_format_argument(parser)
    parser.add_argument(
        "--class-column", metavar="NAME", help="the column of a layer or table with the class"
    )
    parser.add_argument(
        "--aoi",
        metavar="LAYER",
        help="the file or layer with polygons around the labelled ground, or `all`",
    )
    parser.add_argument(
        "--match-distance",
        metavar="D",
        help="how near a right point is: pixels, or metres as in 6m (default: by the labels)",
    )


def label_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_label_arguments`, as the API's keywords."""
    names = ("data_format", "ignore_classes", "class_column", "aoi", "match_distance")
    return {name: getattr(args, name) for name in names}


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", metavar="ROOT", help="a dataset, as it was downloaded or exported"
    )
    add_label_arguments(parser)
    parser.add_argument("--train-split", metavar="NAME", help="where the splits are ambiguous")
    parser.add_argument("--val-split", metavar="NAME", help="the same, to validate and test on")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change settings, as in width=0.25 train_dataloader.batch_size=4",
    )


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument("--work-dir", help="for logs and results (default: under work_dirs/)")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", default="0", help=argparse.SUPPRESS)


def data_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_data_arguments`, as the API's keywords."""
    names = ("data", "train_split", "val_split")
    keywords = {name: getattr(args, name) for name in names} | label_keywords(args)
    return keywords | {"cfg_options": _parsed(args.cfg_options) if args.cfg_options else None}


def _parsed(pairs: list[str]) -> dict[str, Any]:
    from mmengine import DictAction

    if bad := [pair for pair in pairs if "=" not in pair]:
        raise UserError(f"--cfg-options takes KEY=VALUE pairs, but got {bad[0]!r}.")
    parsed = argparse.Namespace()
    DictAction([], "cfg_options")(None, parsed, pairs)
    return parsed.cfg_options


def job_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_job_arguments`, as the API's keywords."""
    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    return data_keywords(args) | {"work_dir": args.work_dir, "launcher": args.launcher}
