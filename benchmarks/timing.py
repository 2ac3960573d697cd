"""Times rivals in turn, so that a change in the machine's load hits all alike."""

import statistics
import time
from collections.abc import Callable

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def machine() -> str:
    where = torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU"
    return f"torch {torch.__version__}, {where}, {torch.get_num_threads()} threads"


def median_ms(rivals: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median of `rounds` calls each, after one to warm up."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, call in rivals.items():
            start = time.perf_counter()
            call()
            if DEVICE == "cuda":
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(values[1:]) for name, values in times.items()}


def one_pass(forward: Callable[[], list[torch.Tensor]], backward: bool) -> Callable[[], None]:
    def call() -> None:
        with torch.set_grad_enabled(backward):
            outputs = forward()
        if backward:
            torch.autograd.backward(outputs, [y.detach() for y in outputs])

    return call
