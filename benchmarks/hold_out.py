"""Splits VisDrone's training images by flight into train and val, as links, for tuning."""

import argparse
import random
from collections import Counter
from pathlib import Path

from mmdet_smallobj.formats.dataset import read_split


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--longest", type=int, help="hold out no flight with more images than this")
    args = parser.parse_args()
    records = read_split(args.data.resolve(), "train")
    flights = Counter(record.name.split("_")[0] for record in records)
    drawn = random.Random(0).sample(sorted(flights), len(flights) // 6)
    held = [flight for flight in drawn if flights[flight] <= (args.longest or len(records))]
    for record in records:
        split = args.out / ("val" if record.name.split("_")[0] in held else "train")
        for source in (record.image, record.image.parents[1] / f"annotations/{record.name}.txt"):
            (split / source.parent.name).mkdir(parents=True, exist_ok=True)
            (split / source.parent.name / source.name).symlink_to(source)


if __name__ == "__main__":
    main()
