"""What bfloat16 and int8 cost a model in accuracy, on a dataset's validation images.

Each export runs as it is stored and, if this CPU computes in bfloat16, as it would by default.
"""

import argparse
from pathlib import Path

from mmdet_smallobj import Detector
from mmdet_smallobj.core.images import read_record
from mmdet_smallobj.evaluation import protocols, summary
from mmdet_smallobj.formats.dataset import open_dataset
from mmdet_smallobj.inference.onnx_backend import open_exactly


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("exports", nargs="+", type=Path, help="the same model, in float and int8")
    args = parser.parse_args()
    backends = {}
    for path in args.exports:
        backends[f"{path.name} exactly"] = open_exactly(path, 0.001)
        usual = Detector(path, score_thr=0.001, device="cpu").backend
        if getattr(usual.network, "precision", None) == "bf16":
            backends[f"{path.name} in bfloat16"] = usual
    dataset = open_dataset(args.data)
    protocol, (_, val, _) = dataset.layout.protocol, dataset.usual_splits()
    for name, backend in backends.items():
        classes, bands = backend.description.classes, backend.description.bands
        records = dataset.read(val, classes)
        found = [backend(read_record(record, bands)) for record in records]
        scores = summary.flatten(
            protocol, protocols.score(protocol, records, found, classes, False)
        )
        print(name, "{} {:.2f}".format(*next(iter(scores.items()))), flush=True)


if __name__ == "__main__":
    main()
