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


def commands(args: argparse.Namespace) -> dict[str, list[object]]:
    train, coco = [sys.executable, "-m", "mmdet_smallobj", "train"], ["--load-from", args.weights]
    ultralytics = [args.peer_python, PEERS / "train_ultralytics.py", "--minutes", 15]
    return {
        "stock_coco_15m": [*train, PEERS / "stock_yolov5n.py", *coco, "--time", "15m"],
        "aerial_coco_15m": [*train, "aerial_n", *coco, "--time", "15m"],
        "ultralytics_frames_15m": ultralytics,
        "ultralytics_tiles_15m": [*ultralytics, "--tile", 256],
        "aerial_scratch_15m": [*train, "aerial_n", "--time", "15m"],
        "aerial_coco_60m": [*train, "aerial_n", *coco, "--time", "60m"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="VisDrone, with its train and val splits")
    parser.add_argument("weights", help="MMYOLO's YOLOv5n, trained on COCO")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/recipe_accuracy"))
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--rows", nargs="+", help="run only these")
    args = parser.parse_args()
    for name, command in commands(args).items():
        metrics = args.work_dir / name / "metrics.json"
        finished = metrics.with_name("finished")
        if not finished.exists() and name in (args.rows or [name]):
            places = ["--data", args.data, "--work-dir", metrics.parent]
            subprocess.run([str(word) for word in command + places], check=True, stdout=sys.stderr)
            finished.touch()
        if finished.exists():
            scores = json.loads(metrics.read_text())
            print(f"{name:<24}AP {scores['visdrone/AP']:.1f}, AP50 {scores['visdrone/AP50']:.1f}")


if __name__ == "__main__":
    main()
