"""Hides warnings that the stack raises about its own code, which no user can act on."""

import logging
import warnings

from mmengine.logging.logger import FilterDuplicateWarning

_LOGGED = (
    '"FileClient" will be deprecated',
    '"HardDiskBackend" is the alias',
    "The prefix is not set in metric class DumpDetResults",
    "Failed to search registry with scope",  # mmyolo has no registries of these kinds
)
_RAISED = (
    r"`broadcast_buffers` is deprecated",
    r"`torch\.jit\.\w+` is deprecated",
    r"`torch\.cuda\.amp\.",
    r"`TorchScript` support for functional optimizers",
    r"torch\.meshgrid: in an upcoming release",
    r"TypedStorage is deprecated",
)


def install() -> None:
    for message in _RAISED:
        warnings.filterwarnings("ignore", message)
    # In its docstrings, when an installer has not compiled it.
    warnings.filterwarnings("ignore", ".*invalid escape sequence", module=r".*\bmmdet\b")
    stock_filter = FilterDuplicateWarning.filter  # every mmengine logger has one

    def keep(self: FilterDuplicateWarning, record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith(_LOGGED) and stock_filter(self, record)

    FilterDuplicateWarning.filter = keep
