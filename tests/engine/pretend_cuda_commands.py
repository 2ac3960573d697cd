"""Runs `smallobj` commands in one process on pretend CUDA, and records what each last step cost.

Usage: pretend_cuda_commands.py EMULATOR_FOLDER COMMANDS.json COUNTS.json

The emulator blames no wait on a file with `pretend_cuda` in its name, as this one has.
"""

import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path

emulator, commands, output = sys.argv[1:]
sys.path.append(emulator)

import pretend_cuda  # noqa: E402

pretend_cuda.install()
if "RANK" in os.environ:
    import pretend_nccl

    pretend_nccl.install()

import mmdet_smallobj.register  # noqa: E402, F401

# isort: split
import torch  # noqa: E402
from mmengine.runner import Runner  # noqa: E402
from torch.utils._python_dispatch import _disable_current_modes  # noqa: E402

from mmdet_smallobj.cli import main  # noqa: E402

aten = pretend_cuda.aten


def in_float32(operator):
    """Only CUDA's softmax takes 16 bits and gives 32."""
    return lambda x, dim, widen: operator(x.float() if widen else x, dim, False)


def back_from_float32(operator):
    return lambda grad, out, dim, dtype: operator(grad, out, dim, grad.dtype).to(dtype)


pretend_cuda.KERNELS |= {op: in_float32(op) for op in (aten._softmax, aten._log_softmax)}
pretend_cuda.KERNELS |= {
    op: back_from_float32(op)
    for op in (aten._softmax_backward_data, aten._log_softmax_backward_data)
}
run_operator = pretend_cuda.run


def decomposing_to(operator, arguments, options):
    """In inference mode `to` arrives whole, with its device where the emulator does not look."""
    if operator is aten.to.device:
        with pretend_cuda.Mode():
            return operator.decompose(*arguments, **options)
    return run_operator(operator, arguments, options)


pretend_cuda.run = decomposing_to
# torch's exporter saves and restores the GPU's random state, wherever the model is.
torch.cuda.get_rng_state = lambda *unused: torch.zeros(1)
torch.cuda.set_rng_state = lambda *unused: None
call_hook, counts = Runner.call_hook, []


def counting(runner, name, **arguments):
    """A step runs from one call of `before_train_iter` to the next."""
    if name == "before_train_iter":
        assert next(runner.model.parameters()).is_cuda
        counts[-1] = {**pretend_cuda.COUNTS, "waits_at": dict(pretend_cuda.SITES)}
        pretend_cuda.COUNTS.clear()
        pretend_cuda.SITES.clear()
    call_hook(runner, name, **arguments)


Runner.call_hook = counting
for words in json.loads(Path(commands).read_text()):
    counts.append(None)
    pretend_cuda.COUNTS.clear()
    # No exporter can trace through the emulator. Without it torch still says that there is a GPU,
    # and fails at any tensor that is sent there.
    with _disable_current_modes() if words[0] == "export" else nullcontext():
        if status := main(words):
            sys.exit(status)
    counts[-1] = counts[-1] or dict(pretend_cuda.COUNTS)
if os.environ.get("RANK", "0") == "0":
    Path(output).write_text(json.dumps(counts))
