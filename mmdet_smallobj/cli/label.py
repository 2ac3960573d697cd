"""Pre-label photos as a dataset for CVAT, Label Studio and training, and take corrections back."""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", help="a name from `smallobj models`, a checkpoint, or an .onnx export")
    add("photos", nargs="*", help="images, videos, folders or patterns to add to the dataset")
    add("--out", required=True, metavar="DATASET", help="a new folder, or one that `label` made")
    add("--every", type=float, metavar="SECONDS", help="take a frame of each video this often")
    add("--corrections", metavar="EXPORT", help="CVAT's COCO export, or Label Studio's JSON")
    add("--classes", nargs="+", metavar="NAME", help="label these classes only")
    add("--score-thr", type=float, help="one threshold for all classes (default: the model's own)")
    add("--zoom", type=float, metavar="Z", help="as for `predict`: magnify the images by this")
    add("--bands", nargs="+", type=int, metavar="N", help="as for `predict`, such as 4 1 2")
    add("--config", help="for a checkpoint from elsewhere, or with your modules")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")


def run(args: argparse.Namespace) -> int:
    from ..api.label import label
    from ..memory import reuse_freed_memory

    reuse_freed_memory()
    names = (
        "out",
        "every",
        "corrections",
        "classes",
        "score_thr",
        "zoom",
        "bands",
        "config",
        "device",
    )
    done = label(args.model, args.photos, **{name: getattr(args, name) for name in names})
    print(done, flush=True)
    for failure in done.failures:
        print(f"smallobj: error: {failure}", file=sys.stderr)
    return 2 if done.failures else 0
