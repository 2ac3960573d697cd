"""Ends a process when the launcher that started it has gone, though that was by SIGKILL."""

import os
import signal
import threading
import time

_VARIABLE = "SMALLOBJ_LAUNCHER_PID"
_SECONDS_TO_SAVE = 30


def launcher_environment() -> dict[str, str]:
    """What a launcher adds to the environment of the processes that it starts."""
    return {_VARIABLE: str(os.getpid())}


def end_with_launcher() -> None:
    """Does nothing in a process that no launcher of ours started."""
    launcher = os.environ.pop(_VARIABLE, None)
    if launcher and os.name == "posix":
        threading.Thread(target=_watch, args=(int(launcher), os.getppid()), daemon=True).start()


def _watch(launcher: int, parent: int) -> None:
    while os.getppid() == parent and _exists(launcher):
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)  # training saves itself first
    time.sleep(_SECONDS_TO_SAVE)
    os._exit(128 + signal.SIGTERM)  # it was waiting for a rank that has ended


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
