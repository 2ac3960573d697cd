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


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", metavar="ROOT", help="a dataset, as it was downloaded or exported"
    )
    add_format_argument(parser)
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


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a name that `smallobj configs` lists")
    add_data_arguments(parser)
    parser.add_argument("--work-dir", help="for logs and results (default: work_dirs/CONFIG)")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", default="0", help=argparse.SUPPRESS)


def settings_from(args: argparse.Namespace, flags: dict[str, Any]) -> dict[str, Any]:
    """--cfg-options, then the flags that were given."""
    from mmengine import DictAction

    if bad := [pair for pair in args.cfg_options if "=" not in pair]:
        raise UserError(f"--cfg-options takes KEY=VALUE pairs, but got {bad[0]!r}.")
    parsed = argparse.Namespace()
    DictAction([], "settings")(None, parsed, args.cfg_options)
    data = {
        key: vars(args)[key]
        for key in ("data", "data_format", "ignore_classes", "train_split", "val_split")
    }
    return parsed.settings | {k: value for k, value in (data | flags).items() if value is not None}


def config_from(args: argparse.Namespace, flags: dict[str, Any]) -> Any:
    from .. import register  # noqa: F401
    from ..engine.config import read_config

    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    flags = {"work_dir": args.work_dir, "launcher": args.launcher, **flags}
    return read_config(args.config, settings_from(args, flags))
