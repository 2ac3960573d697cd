"""List the shipped configs, which any command takes by name."""

import argparse

from ..files import CONFIG_DIR, shipped_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"They are in {CONFIG_DIR}.".replace("%", "%%")


def run(args: argparse.Namespace) -> None:
    for path in shipped_configs():
        summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        print(f"{path.relative_to(CONFIG_DIR).with_suffix('').as_posix():<42}{summary}")
