"""Lets SIGTERM and Ctrl-C wait until training has saved itself."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the signals received so far. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    in_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, note) for number in _SIGNALS if in_main}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def obey_parent_only(initialise: Callable[[int], None] | None, worker: int) -> None:
    """For a loader's worker. Terminals and schedulers signal it too, but it has to live on."""

    parent: Any = multiprocessing.parent_process()  # with a fork server, not the system's parent

    def wait() -> None:
        while signal.sigwaitinfo(_SIGNALS).si_pid != parent.pid:
            pass
        os._exit(0)

    if hasattr(signal, "sigwaitinfo"):
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        threading.Thread(target=wait, daemon=True).start()
    else:  # macOS and Windows don't say who sent a signal, but the parent never sends this one
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    if initialise:
        initialise(worker)
