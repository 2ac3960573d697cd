"""How well a model counts one split's objects, with thresholds chosen on another split.

Each is given as a dataset and a split's name. It also prints the one threshold that suits all
classes together, which is how each family's default was measured.
"""

import argparse

from mmdet_smallobj import Detector
from mmdet_smallobj.core.counting import count_objects, one_box_each
from mmdet_smallobj.core.thresholds import Thresholds
from mmdet_smallobj.evaluation.diagnosis import diagnose
from mmdet_smallobj.evaluation.thresholds import choose_thresholds
from mmdet_smallobj.formats.dataset import open_dataset


def guesses(detector, data, split, step=1):
    records = open_dataset(data).read(split, detector.classes)[::step]
    return records, [detector(record.image) for record in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--choose-on", nargs=2, metavar=("DATA", "SPLIT"), required=True)
    parser.add_argument("--report-on", nargs=2, metavar=("DATA", "SPLIT"))
    parser.add_argument("--step", type=int, default=1, help="choose on one image in this many")
    args = parser.parse_args()
    detector = Detector(args.model, score_thr=0.02)
    classes = len(detector.classes)
    chosen_on = guesses(detector, *args.choose_on, args.step)
    # A class with no objects gets the threshold that is chosen for all classes together.
    *values, shared = choose_thresholds(*chosen_on, classes + 1).values
    print(f"One threshold for all classes: {shared}")
    if not args.report_on:
        return
    thresholds = Thresholds(tuple(values), "validation")
    print(thresholds.sentence(detector.classes))
    records, found = guesses(detector, *args.report_on)
    objects = [count_objects(rows, thresholds) for rows in found]
    tally = diagnose(records, objects, classes).tally(len(records))
    best = max(
        diagnose(records, rows, classes).best_f1()[1]
        for rows in (found, [*map(one_box_each, found)])
    )
    print(f"{tally.found.sum()} boxes for {tally.objects.sum()} objects ({tally.total_error:+.1%})")
    print(f"Precision {tally.precision:.3f}, recall {tally.recall:.3f}, F1 {tally.f1:.3f}")
    print(f"F1 at the best single threshold for these images: {best:.3f}")
    print(f"Median error of an image's count: {tally.median_error:.1%}")


if __name__ == "__main__":
    main()
