"""What bfloat16 and int8 cost a model in accuracy, on a dataset's validation images.

bfloat16 is simulated, so that any CPU can run this: each convolution's weights, input and output
are rounded to it, and its sums are kept in float32, as the hardware keeps them.
"""

import argparse
from pathlib import Path

import torch

from mmdet_smallobj.core.images import read_record
from mmdet_smallobj.evaluation import protocols, summary
from mmdet_smallobj.formats.dataset import open_dataset
from mmdet_smallobj.inference.onnx_backend import open_exactly
from mmdet_smallobj.inference.torch_backend import open_checkpoint


def rounded(x: torch.Tensor) -> torch.Tensor:
    return x.bfloat16().float()


def in_simulated_bfloat16(checkpoint: str, score_thr: float):
    backend = open_checkpoint(checkpoint, None, score_thr, "cpu")
    for conv in backend.network.module.modules():
        if isinstance(conv, torch.nn.Conv2d):
            conv.weight.data = rounded(conv.weight.data)
            conv.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0]))
            conv.register_forward_hook(lambda _, inputs, output: rounded(output))
    return backend


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("data", type=Path)
    parser.add_argument("exports", nargs="*", type=Path, help="the same model, in float and int8")
    args = parser.parse_args()
    backends = {"simulated bfloat16": in_simulated_bfloat16(args.checkpoint, 0.001)}
    backends |= {path.name: open_exactly(path, 0.001) for path in args.exports}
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
