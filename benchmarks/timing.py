"""Times rivals in turn, so that a change in the machine's load hits all alike."""

from collections.abc import Callable

import torch

from mmdet_smallobj.experiments.cost import median_seconds

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def machine() -> str:
    where = torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU"
    return f"torch {torch.__version__}, {where}, {torch.get_num_threads()} threads"


def median_ms(rivals: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median of `rounds` calls each, after one to warm up."""
    return {name: 1000 * value for name, value in median_seconds(rivals, rounds).items()}


def one_pass(forward: Callable[[], list[torch.Tensor]], backward: bool) -> Callable[[], None]:
    def call() -> None:
        with torch.set_grad_enabled(backward):
            outputs = forward()
        if backward:
            torch.autograd.backward(outputs, [y.detach() for y in outputs])

    return call
