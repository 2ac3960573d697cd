"""Whether images that a model picks for labelling give a higher AP than as many random ones.

    python benchmarks/picking.py HIT-UAV --ignore-classes DontCare

The training split is the pool, and its labels stand in for the person. For each seed, a first
model is fine-tuned on a few random images. Without having seen the others' labels, it picks those
that it doubts and that are unlike each other, and is trained further with them. The same model is
trained for as many steps with random images in their place. Nothing is validated, and the last
weights are scored on the test split.

Finished steps are kept, so the same command goes on where it was stopped.
"""

import argparse
import json
import random
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from statistics import mean

import cv2
import numpy as np
import yaml

import mmdet_smallobj as so
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.formats.dataset import open_dataset
from mmdet_smallobj.formats.yolo import label_rows

WAYS = ("random", "picked")
BATCH = 12
FAINTEST = 0.1  # the score from which a guess is worth a doubt
_CELLS, _CELL_SIDE = 4, 16
_LEAST_DOUBT = 0.01  # of the mean, so that an image with no guess can still be picked for its look


def doubts(guesses: Detections, thresholds: Sequence[float]) -> np.ndarray:
    """(classes,): a guess adds 1 at its class's threshold, and nothing at half of that or at 1."""
    threshold = np.clip(thresholds, FAINTEST, 1 - FAINTEST)[guesses.labels]
    rising, falling = 2 * guesses.scores / threshold - 1, (1 - guesses.scores) / (1 - threshold)
    nearness = np.minimum(rising, falling).clip(0)
    return np.bincount(guesses.labels, nearness**2, len(thresholds)).astype(np.float32)


def look(image: np.ndarray) -> np.ndarray:
    """(64,): the mean colour and the contrast of each cell in a 4 × 4 grid over BGR pixels."""
    small = cv2.resize(image, (_CELLS * _CELL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(small, cv2.COLOR_BGR2Lab).astype(np.float32)
    cells = lab.reshape(_CELLS, _CELL_SIDE, _CELLS, _CELL_SIDE, 3)
    return np.append(cells.mean((1, 3)), cells[..., 0].std((1, 3)))


def worths(class_doubts: np.ndarray) -> np.ndarray:
    """(N,) from (N, classes). A rare class counts for more, and a crowd for less than its size."""
    totals = class_doubts.sum(0)
    doubt = class_doubts @ (1 / np.sqrt(totals + 1))
    return np.sqrt(doubt + _LEAST_DOUBT * (doubt.mean() or 1))


def choose(
    count: int, worth: np.ndarray, looks: np.ndarray, labelled: Iterable[np.ndarray]
) -> list[int]:
    """Take, one at a time, the row whose worth times its distance from all those taken is highest.

    Args:
        worth, looks: (N,) and (N, 64), of the candidates.
        labelled: the looks of images that count as taken. A copy of a taken image is never chosen,
            so the result may be shorter than `count`.
    """
    distance = np.full(len(looks), np.inf)

    def take(taken: np.ndarray) -> None:
        np.minimum(distance, np.linalg.norm(looks - taken, axis=1), out=distance)

    for each in labelled:
        take(each)
    chosen: list[int] = []
    while len(chosen) < count and distance.any():
        is_first = np.isinf(distance[0])
        chosen.append(int(np.argmax(worth if is_first else worth * distance)))
        take(looks[chosen[-1]])
    return chosen


class Experiment:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        dataset = open_dataset(args.data)
        self.classes = dataset.layout.classes
        self.pool = sorted(dataset.read("train"), key=lambda record: record.name)[: args.pool]

    def result(self, seed: int, way: str) -> Path:
        return self.args.work_dir / f"seed{seed}" / way / "result.json"

    def run(self, seed: int, way: str) -> None:
        args, folder = self.args, self.result(seed, way).parent
        shuffled = random.Random(seed).sample(self.pool, len(self.pool))
        first, rest = shuffled[: args.first], shuffled[args.first :]
        model = self.train(first, args.start, args.first_steps, seed, folder.with_name("first"))
        more = self.pick(model, first, folder) if way == "picked" else rest[: args.images]
        model = self.train(first + more, model, args.steps, seed, folder)
        scores = so.test(model, args.data, split=args.split, work_dir=folder / "test")
        boxes = sum(len(record.boxes) for record in more)
        self.result(seed, way).write_text(json.dumps(scores | {"boxes": boxes}))

    def pick(self, model: Path, first: list[Record], folder: Path) -> list[Record]:
        names = folder / "picked.json"
        if not names.exists():
            others = [record for record in self.pool if record not in first]
            thresholds = so.Detector(model).backend.description.thresholds.values
            class_doubts, looks = [], []
            for each in so.Detector(model, score_thr=FAINTEST).predict([r.image for r in others]):
                class_doubts.append(doubts(each.found, thresholds))
                looks.append(look(each.image))
            labelled = (look(read_image(record.image)) for record in first)
            worth = worths(np.array(class_doubts))
            rows = choose(self.args.images, worth, np.array(looks), labelled)
            folder.mkdir(exist_ok=True)
            names.write_text(json.dumps([others[row].image.name for row in rows]))
        picked = json.loads(names.read_text())
        return [record for record in self.pool if record.image.name in picked]

    def train(self, records: list[Record], start: Path, steps: int, seed: int, to: Path) -> Path:
        repeats, remainder = divmod(steps * BATCH, len(records))
        if remainder:
            sys.exit(f"{steps} steps of {BATCH} crops do not divide among {len(records)} images.")
        weights = to / "run/epoch_1.pth"
        if not weights.exists():
            self.write_dataset(records, to / "data")
            settings = {
                "fit": (),  # the zoom and the crop stay the same for every set of images
                "train_dataloader.batch_size": BATCH,
                "train_dataloader.sampler.repeats": repeats,
                "optim_wrapper.optimizer.lr": 8e-3,
            }
            so.train(
                "aerial_n",
                to / "data",
                load_from=start,
                work_dir=weights.parent,
                resume=True,
                seed=seed,
                ignore_classes=self.args.ignore_classes,
                train_split="train",
                val_split="train",  # so that no image is held out
                epochs=1,
                cfg_options=settings
                | dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"]),
            )
        return weights

    def write_dataset(self, records: list[Record], root: Path) -> None:
        for name in ("images", "labels"):
            (root / name).mkdir(parents=True, exist_ok=True)
        for record in records:
            shutil.copyfile(record.image, root / "images" / record.image.name)
            (root / "labels" / f"{record.image.stem}.txt").write_text("\n".join(label_rows(record)))
        content = {"train": "images", "names": list(self.classes)}
        (root / "data.yaml").write_text(yaml.safe_dump(content))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", help="a dataset with train and test splits, whose images have different names")
    add("--ignore-classes", nargs="+")
    add("--work-dir", type=Path, default=Path("work_dirs/picking"), help="one for each setting")
    add("--start", default="visdrone_n", help="weights that have not seen this dataset")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--ways", nargs="+", choices=WAYS, default=WAYS)
    add("--pool", type=int, help="use only this many of the training images")
    add("--first", type=int, default=20, help="random images for the first model")
    add("--first-steps", type=int, default=80)
    add("--images", type=int, default=100, help="how many more are picked, or drawn")
    add("--steps", type=int, default=240)
    add("--split", default="test")
    args = parser.parse_args()
    experiment = Experiment(args)
    for way in args.ways:
        results = []
        for seed in args.seeds:
            if not experiment.result(seed, way).exists():
                with redirect_stdout(sys.stderr):
                    experiment.run(seed, way)
            results.append(json.loads(experiment.result(seed, way).read_text()))
        for key in results[0]:
            values = [result[key] for result in results]
            each = " ".join(f"{value:7.1f}" for value in values)
            print(f"{way:<8}{key:<24}{each}   mean {mean(values):7.1f}")


if __name__ == "__main__":
    main()
