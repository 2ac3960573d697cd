"""Writes NWPU VHR-10 as a dataset of links and CSV files. Each fifth image validates."""

import argparse
import csv
import re
from pathlib import Path

CLASSES = (
    *("airplane", "ship", "storage tank", "baseball diamond", "tennis court"),
    *("basketball court", "ground track field", "harbor", "bridge", "vehicle"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="the folder of the 650 positive images")
    parser.add_argument("labels", type=Path, help="the folder of their text files")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    tables = {"train": [], "val": []}
    for image in sorted(args.images.resolve().glob("*.jpg")):
        split = "train" if int(image.stem) % 5 else "val"
        (args.out / split).mkdir(parents=True, exist_ok=True)
        (args.out / split / image.name).symlink_to(image)
        for line in (args.labels / f"{image.stem}.txt").read_text().split("\n"):
            if numbers := re.findall(r"\d+", line):
                tables[split].append([image.name, *numbers[:4], CLASSES[int(numbers[4]) - 1]])
    for split, rows in tables.items():
        with (args.out / split / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["image", "xmin", "ymin", "xmax", "ymax", "label"], *rows])


if __name__ == "__main__":
    main()
