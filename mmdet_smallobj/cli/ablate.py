"""Train and test each row of a table with several seeds, and say which differences are real."""

import argparse
from pathlib import Path

from ..api.settings import overrides
from ..errors import UserError
from .options import add_data_arguments, data_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table", help="a .toml file; a shipped one, such as rfpn_csma/table3; or stored results"
    )
    add_data_arguments(parser)
    parser.add_argument("--overlay", metavar="FILE.py", help="a config of settings for all rows")
    parser.add_argument("--load-from", metavar="CKPT", help="start each row from these weights")
    parser.add_argument("--seeds", type=int, default=3, help="runs for each row (default: 3)")
    parser.add_argument("--work-dir", type=Path, help="default: work_dirs/ablate/FOLDER_OF_TABLE")
    parser.add_argument("--parallel", type=int, default=1, metavar="N", help="runs at once")
    parser.add_argument(
        "--processes", type=int, default=1, metavar="N", help="devices for each run"
    )
    parser.add_argument("--amp", action="store_true", help="mixed precision")
    parser.add_argument(
        "--dry-run", action="store_true", help="list the work and estimate its time"
    )


def run(args: argparse.Namespace) -> int:
    from ..experiments.definition import find_table, read_definition

    path = find_table(args.table)
    if path.suffix == ".json":
        from ..experiments.report import rewrite_reports

        print(rewrite_reports(path))
        return 0
    if min(args.seeds, args.parallel, args.processes) < 1:
        raise UserError("--seeds, --parallel and --processes are at least 1.")
    table = read_definition(path)

    from ..engine.config import read_overlay
    from ..experiments import ablation
    from ..experiments.plan import Launch

    overlay = read_overlay(args.overlay) if args.overlay else {}
    settings = overlay | overrides(**data_keywords(args), load_from=args.load_from)
    work_dir = args.work_dir or Path("work_dirs/ablate", path.resolve().parent.name)
    job = table, settings, args.seeds, Launch(args.parallel, args.processes, args.amp), work_dir
    if args.dry_run:
        print(ablation.dry_run(*job))
        return 0
    text, whole = ablation.run_table(*job)
    print(text)
    return 0 if whole else 2
