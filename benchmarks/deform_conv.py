"""The portable deformable convolution beside torchvision's and, if it is compiled, mmcv's."""

import argparse

import torch
import torchvision
from timing import DEVICE, machine, median_ms, one_pass

from mmdet_smallobj.compat import mmcv_ops
from mmdet_smallobj.ops.deform_conv import portable, with_mmcv

# Batch, input and output channels, height, width.
SHAPES = [
    (1, 128, 64, 20, 20),
    (16, 128, 64, 20, 20),
    (1, 128, 64, 34, 60),
    (1, 256, 128, 20, 20),
    (8, 256, 128, 20, 20),
    (2, 256, 128, 48, 48),
]


def with_torchvision(x, offset, weight, dilation):
    return torchvision.ops.deform_conv2d(x, offset, weight, padding=dilation, dilation=dilation)


PEERS = {"torchvision": with_torchvision}
if mmcv_ops.has_cuda_operators() if DEVICE == "cuda" else mmcv_ops.COMPILED:
    PEERS = {"mmcv": with_mmcv, **PEERS}
OPERATORS, STOCK = {"Ours": portable, **PEERS}, next(iter(PEERS))


def measure(batch, cin, cout, height, width, backward):
    shapes = (batch, cin, height, width), (batch, 18, height, width), (cout, cin, 3, 3)
    tensors = [torch.randn(shape, device=DEVICE, requires_grad=True) for shape in shapes]
    calls = {n: one_pass(lambda f=f: [f(*tensors, 6)], backward) for n, f in OPERATORS.items()}
    return median_ms(calls, rounds=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, help="time only the first few")
    shapes = SHAPES[: parser.parse_args().shapes]
    print(f"{machine()}. Dilation 6. Milliseconds: forward / with backward.")
    print(f"| Batch, channels, map | {' | '.join(OPERATORS)} | Speed-up over {STOCK} |")
    for shape in shapes:
        passes = [measure(*shape, backward) for backward in (False, True)]
        cells = [" / ".join(f"{ms[name]:.1f}" for ms in passes) for name in passes[0]]
        cells.append(" / ".join(f"{ms[STOCK] / ms['Ours']:.1f}×" for ms in passes))
        print("| {}, {}→{}, {}×{} |".format(*shape), " | ".join(cells), "|")
