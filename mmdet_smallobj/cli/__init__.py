"""The `smallobj` command. Each subcommand imports what is slow only when it runs."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..core import parent
from ..errors import UserError
from . import (
    ablate,
    configs,
    demo,
    env,
    export,
    inspect,
    label,
    models,
    predict,
    run,
    score,
    test,
    train,
)

_COMMANDS = (
    *(predict, label, inspect, train, test, score, export),
    *(ablate, demo, models, configs, env, run),
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="smallobj", description="Small-object detection.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    parent.end_with_launcher()
    try:
        return _run(args)
    except BrokenPipeError:  # as in `smallobj configs | head`
        return 1
    except KeyboardInterrupt:
        return 130
    except (UserError, OSError) as error:
        print(f"smallobj: error: {error}", file=sys.stderr)
        return 2


def _run(args: argparse.Namespace) -> int:
    try:
        return args.run(args) or 0
    except ImportError:
        import_module("mmdet_smallobj.compat")  # names the cure, if it knows the fault
        raise
