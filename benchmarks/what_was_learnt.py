"""Whether the papers' modules do anything in a trained checkpoint, as a mean over a few images.

For R-FPN: the size of each input of a node. For CEM: the size of its output, and how many cells
each dilation's taps have moved. For MANet: the size of the fused values beside their level's, and
where the attention goes. A size is a root mean square. `smallobj ablate` reports the weights.
"""

import argparse
from collections import defaultdict
from functools import partial
from statistics import fmean

import torch
from mmengine import Config, DefaultScope

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.engine import checkpoint, stored_config
from mmdet_smallobj.engine.describe import ArrayPipeline
from mmdet_smallobj.experiments.cost import build_model
from mmdet_smallobj.models.manet.fusion import FusionAttention
from mmdet_smallobj.models.rfpn_csma.cem import CEM, OffsetConv
from mmdet_smallobj.models.rfpn_csma.rfpn import WeightedFusion


def size(x):
    return x.square().mean().sqrt().item()


def measures(module, inputs, output):
    x = inputs[0]
    if isinstance(module, WeightedFusion):
        return {f"input {i}": size(each) for i, each in enumerate(x, start=1)}
    if isinstance(module, OffsetConv):
        return {f"cells moved at dilation {module.dilation[0]}": size(output)}
    if isinstance(module, CEM):
        return {"output": size(output)}
    values = output - x.repeat(1, output.shape[1] // x.shape[1], 1, 1)
    layers = (module.query, module.key) if module.shared_map else first_head(module)
    query, key = (layer(x).flatten(2) for layer in layers)
    attention = (query.mT @ key).softmax(2)
    return {
        "values, over the level": size(values) / size(x),
        "a position's largest weight": attention.amax(2).mean().item(),
        "its weight on itself": attention.diagonal(dim1=1, dim2=2).mean().item(),
        "an even weight": 1 / attention.shape[2],
    }


def first_head(level):
    return level.head_queries[0], level.head_keys[0]


def record(found, name, module, inputs, output):
    for what, value in measures(module, inputs, output).items():
        found[f"{name}: {what}"].append(value)


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("images", nargs="+")
    args = parser.parse_args()
    saved = checkpoint.load(args.checkpoint)
    stored_config.vet(saved["inference"], args.checkpoint)
    cfg, found = Config(saved["inference"]), defaultdict(list)
    model = build_model(cfg)
    model.load_state_dict(saved["state_dict"])
    model.eval()
    for name, module in model.named_modules():
        if isinstance(module, WeightedFusion | OffsetConv | CEM | FusionAttention):
            module.register_forward_hook(partial(record, found, name))
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        pipeline = ArrayPipeline(cfg.pipeline)
    for path in args.images:
        model.test_step({key: [value] for key, value in pipeline(read_image(path)).items()})
    for what, values in found.items():
        print(f"{what:<72}{fmean(values):.4f}")


if __name__ == "__main__":
    main()
