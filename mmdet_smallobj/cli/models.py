"""List the weights that have a name: their classes, data, score and licence."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Give a name as the model of predict, test or export, or to --load-from."


def run(args: argparse.Namespace) -> None:
    from ..weights import coco
    from ..weights.shipped import SHIPPED

    for model in SHIPPED.values():
        print(model.name)
        print(f"  Classes  {', '.join(model.classes)}")
        print(f"  Data     {model.data}")
        print(f"  Score    {model.score}")
        print(f"  Licence  {model.licence}")
    print(f"{coco.NAME}\n  Source   {coco.SOURCE}\n  Licence  {coco.LICENCE}")
