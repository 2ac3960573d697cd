"""Trains and tests runs through the ordinary commands, several at a time."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from queue import SimpleQueue

import torch

from ..core import parent
from ..engine.stopping import deferred_signals
from ..engine.work_dir import latest_checkpoint
from ..errors import Interrupted, UserError
from ..files import replacing
from .plan import Launch, Run
from .resampling import resample
from .results import record_run
from .tested import read_tested

_FREE_PORT = [
    "--rdzv-backend",
    "c10d",
    "--rdzv-endpoint",
    "127.0.0.1:0",
    "--local-addr",
    "127.0.0.1",
]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def threads_each(launch: Launch) -> int:
    return max(torch.get_num_threads() // (launch.parallel * launch.processes), 1)


def _slots(launch: Launch) -> list[dict[str, str]]:
    """The environment of each run that can go on at once. Too few GPUs are shared in turn."""
    count, each = torch.cuda.device_count(), launch.processes
    if 0 < count < each:
        raise UserError(f"--processes is {each}, and each needs a GPU, but there are {count}.")
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    shared = {
        **os.environ,
        **parent.launcher_environment(),
        "OMP_NUM_THREADS": str(threads_each(launch)),
    }
    groups = [",".join(gpus[i * each : (i + 1) * each]) for i in range(count // each)]
    own = cycle([{"CUDA_VISIBLE_DEVICES": group} for group in groups] or [{}])
    return [shared | next(own) for _ in range(launch.parallel)]


def _cause(output: str) -> str:
    """A failed command's own message, which a launcher's or another rank's lines may follow."""
    lines = output.strip().splitlines() or [""]
    own = (line for line in lines if line.startswith("smallobj: error: "))
    return next(own, lines[-1])[:300]


def _call(
    run: Run, words: list[object], launch: Launch, env: dict[str, str], stop: list[int]
) -> None:
    command = ["-m", "mmdet_smallobj", *words, "--work-dir", run.folder]
    if launch.processes > 1:
        launcher = [
            "-m",
            "mmdet_smallobj.torchrun",
            *_FREE_PORT,
            "--nproc-per-node",
            launch.processes,
        ]
        command = [*launcher, "-m", "--", *command[1:], "--launcher", "pytorch"]
    log = run.folder / "console.log"
    with log.open("a") as file:
        start = file.tell()
        job = subprocess.Popen(
            [sys.executable, *map(str, command)], stdout=file, stderr=file, env=env
        )
        while job.poll() is None and not stop:
            time.sleep(0.1)
        job.terminate()  # nothing if it has ended; training saves itself first
        if job.wait():
            cause = _cause(log.read_bytes()[start:].decode(errors="replace"))
            raise UserError(f"{words[0]} ended with status {job.returncode}: {cause} ({log})")


def _complete(run: Run, launch: Launch, env: dict[str, str], stop: list[int]) -> None:
    beside_config = str(Path(run.cfg.filename).resolve().parent)  # where its own modules may lie
    env = env | {"PYTHONPATH": os.pathsep.join([*sys.path, beside_config])}
    with replacing(run.config) as partial:
        partial.write_text(run.cfg.pretty_text, encoding="utf-8")
    _call(run, ["train", run.config, "--resume", *["--amp"] * launch.amp], launch, env, stop)
    # The last weights, not the best: choosing by the score would flatter the noisier rows.
    weights = latest_checkpoint(run.folder)
    if weights is None:
        raise UserError(f"{run.folder} has no checkpoint. Leave the checkpoint hook on.")
    _call(run, ["test", run.config, weights], launch, env, stop)
    if not (run.folder / "metrics.json").exists():
        raise UserError("The test split has no labels, so there is no score.")
    tested = read_tested(run)
    record_run(run, weights, resample(*tested) if tested else None)


def execute(runs: Sequence[Run], launch: Launch) -> dict[Path, str]:
    """Do the runs that have no result yet. Returns the errors of those that failed, by folder."""
    todo = list({run.folder: run for run in runs if not run.result.exists()}.values())
    say(f"{len(runs) - len(todo)} of {len(runs)} runs are finished.")
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in _slots(launch):
        free.put(slot)
    errors: dict[Path, str] = {}

    def attempt(number: int, run: Run) -> None:
        if stop:
            return
        env, started = free.get(), time.time()
        say(f"[{number}/{len(todo)}] {run.name}: {run.folder}")
        try:
            _complete(run, launch, env, stop)
            say(f"{run.name} took {(time.time() - started) / 60:.1f} minutes.")
        except UserError as error:
            errors[run.folder] = str(error)
            say(f"{run.name} has stopped." if stop else f"{run.name} failed: {error}")
        finally:
            free.put(env)

    with deferred_signals() as stop, ThreadPoolExecutor(launch.parallel) as pool:
        list(pool.map(attempt, range(1, len(todo) + 1), todo))
    if stop:
        say("Stopped. The same command goes on from here.")
        raise Interrupted(stop[0])
    return errors
