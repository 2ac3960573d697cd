"""`MANetNeck` at ResNet's widths beside the literal equations: time, arithmetic and peak memory."""

import argparse
import itertools
from functools import partial

import torch
from literal_manet import literal_forward
from timing import DEVICE, machine, median_ms, one_pass

from mmdet_smallobj.experiments.cost import gflops
from mmdet_smallobj.models import MANetNeck

WIDTHS = (512, 2048, 1024, 1024)
MAPS = {300: (38, 19, 10, 5), 512: (64, 32, 16, 8)}


def tensors_mib(call):
    """The most memory that torch holds during the call, above what it held before."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events)) / 2**20


def row(variant, size, batch, backward):
    neck = MANetNeck(WIDTHS, variant).to(DEVICE).train(backward)
    for level in neck.levels.values():
        for head in level.heads:
            head.weight.data.fill_(0.5)
    shapes = [(batch, c, side, side) for c, side in zip(WIDTHS, MAPS[size], strict=True)]
    # Each gets the memory layout that it is faster in.
    plain = [torch.randn(shape, device=DEVICE).relu().requires_grad_() for shape in shapes]
    last = [x.detach().to(memory_format=torch.channels_last).requires_grad_() for x in plain]
    forwards = {"ours": neck, "literal": partial(literal_forward, neck)}
    calls = {
        (name, i): one_pass(partial(forward, inputs), backward)
        for name, forward in forwards.items()
        for i, inputs in enumerate((plain, last))
    }
    times = median_ms(calls, rounds=5)
    best = [min(((name, 0), (name, 1)), key=times.get) for name in forwards]
    columns = (
        [times[key] for key in best],
        [gflops(forward, plain) * (3 if backward else 1) for forward in forwards.values()],
        [tensors_mib(calls[key]) for key in best],
    )
    cells = [f"{ours:.0f} / {literal:.0f} ({literal / ours:.2f}×)" for ours, literal in columns]
    kind = "with backward" if backward else "forward"
    return f"| {size} | {batch} | {kind} | {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices="abc", default="c")
    parser.add_argument("--sizes", type=int, nargs="+", choices=MAPS, default=MAPS)
    args = parser.parse_args()
    variant = args.variant
    print(f"{machine()}. Variant {variant}. Each cell is ours / literal.")
    print("| Input | Batch | Pass | ms | GFLOPs | Peak MiB |")
    for size in args.sizes:
        print(row(variant, size, 1, backward=False), row(variant, size, 2, backward=True), sep="\n")
