"""The options that `train` and `test` share."""

import argparse
import os
from typing import Any

from ..errors import UserError


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a name that `smallobj configs` lists")
    parser.add_argument("--data", metavar="ROOT", help="a dataset, as it was downloaded")
    parser.add_argument("--work-dir", help="for logs and results (default: work_dirs/CONFIG)")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change settings, as in width=0.25 train_dataloader.batch_size=4",
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", default="0", help=argparse.SUPPRESS)


def config_from(args: argparse.Namespace, flags: dict[str, Any]) -> Any:
    """Read the config and apply --cfg-options, then the flags that were given."""
    from mmengine import DictAction

    from .. import register  # noqa: F401
    from ..engine.config import read_config

    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    if bad := [pair for pair in args.cfg_options if "=" not in pair]:
        raise UserError(f"--cfg-options takes KEY=VALUE pairs, but got {bad[0]!r}.")
    parsed = argparse.Namespace()
    DictAction([], "settings")(None, parsed, args.cfg_options)
    flags = {"data": args.data, "work_dir": args.work_dir, "launcher": args.launcher, **flags}
    given = {key: value for key, value in flags.items() if value is not None}
    return read_config(args.config, parsed.settings | given)
