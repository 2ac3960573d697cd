"""Make a run's best.pth small enough to ship, and print the SHA-256 for its record."""

import argparse
import hashlib
from pathlib import Path

from mmdet_smallobj.engine import checkpoint

_KEPT_META = ("epoch", "iter", "seed", "version", "dataset_meta", "score")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("best", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    content = checkpoint.load(args.best)
    content["meta"] = {key: content["meta"][key] for key in _KEPT_META}
    # Kernels are nearly all of the file, and lose nothing that matters in 16 bits.
    weights = content["state_dict"].items()
    content["state_dict"] = {key: x.half() if x.ndim > 1 else x for key, x in weights}
    checkpoint.save(content, args.out)
    print(hashlib.sha256(args.out.read_bytes()).hexdigest())


if __name__ == "__main__":
    main()
