"""Parameters and GFLOPs of configs: by default, of all that are shipped."""

import sys

import torch
from mmengine import DefaultScope
from mmengine.registry import MODELS
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.engine.config import find_config, read_config, resolve
from mmdet_smallobj.engine.derived import nodes
from mmdet_smallobj.files import shipped_configs


def gflops(forward, inputs):
    """Twice the multiply-adds of convolutions, deformable ones and attention."""
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        forward(inputs)
    return counter.get_total_flops() / 1e9


def build(name):
    """A config's model with random weights, and the side of its input."""
    cfg = resolve(read_config(name))
    size = next(max(node["scale"]) for node in nodes(cfg.test_dataloader) if "scale" in node)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        return MODELS.build(cfg.model).eval(), size


if __name__ == "__main__":
    print("| Config | Parameters | GFLOPs |")
    for path in map(find_config, sys.argv[1:] or shipped_configs()):
        model, size = build(path)
        parameters = sum(p.numel() for p in model.parameters())
        work = gflops(model.to("meta"), torch.empty(1, 3, size, size, device="meta"))
        print(f"| {path.stem} | {parameters:,} | {work:.2f} |")
