"""Accuracy for equal training time: aerial_n beside stock YOLOv5n and Ultralytics.

The rows run one after another, and finished ones are kept. The Ultralytics rows need
`pip install ultralytics`, here or in the environment of --peer-python.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
SMALLOBJ: list[object] = [sys.executable, "-m", "mmdet_smallobj"]


def run(command: list[object]) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=sys.stderr)


def commands(args: argparse.Namespace) -> dict[str, list[object]]:
    train = [*SMALLOBJ, "train", "--time", f"{args.minutes}m"]
    coco, stock = ["--load-from", args.weights], [*train, PEERS / "stock_yolov5n.py", "--amp"]
    on_crops = ["--cfg-options", "crops=True", "zoom=1.4", "train_dataloader.batch_size=12"]
    ultralytics = [args.peer_python, PEERS / "train_ultralytics.py", "--minutes", args.minutes]
    ultralytics += ["--split", args.split]
    return {
        "stock_coco": [*stock, *coco],
        "stock_crops_coco": [*stock, *coco, *on_crops],
        "aerial_coco": [*train, "aerial_n", *coco],
        "ultralytics_frames": ultralytics,
        "ultralytics_tiles": [*ultralytics, "--tile", 256],
        "aerial_scratch": [*train, "aerial_n"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", help="a dataset of boxes with train and val splits, such as VisDrone"
    )
    parser.add_argument("weights", help="MMYOLO's YOLOv5n, trained on COCO")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/recipe_accuracy"))
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--split", default="val", help="the one to score")
    parser.add_argument("--rows", nargs="+", help="run only these")
    args = parser.parse_args()
    for name, command in commands(args).items():
        metrics = args.work_dir / f"{name}_{args.minutes:g}m/metrics.json"
        finished = metrics.with_name("finished")
        if not finished.exists() and name in (args.rows or [name]):
            places = ["--data", args.data, "--work-dir", metrics.parent]
            run(command + places)
            if args.split != "val" and command[:3] == SMALLOBJ:
                run(
                    [
                        *SMALLOBJ,
                        "test",
                        metrics.with_name("best.pth"),
                        "--split",
                        args.split,
                        *places,
                    ]
                )
            finished.touch()
        if finished.exists():
            scores = json.loads(metrics.read_text())
            headline = next(iter(scores))
            print(f"{name:<24}AP {scores[headline]:.1f}, AP50 {scores[headline + '50']:.1f}")


if __name__ == "__main__":
    main()
