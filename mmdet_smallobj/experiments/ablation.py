"""A whole table, from its definition to its reports."""

from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from mmengine.logging import MMLogger

from .. import register as register
from ..engine.work_dir import latest_checkpoint
from ..errors import UserError
from ..memory import reuse_freed_memory
from ..reports.table import Cell, Table
from . import results
from .collect import collect
from .cost import seconds_a_sample
from .definition import Definition
from .execute import execute, say, threads_each
from .plan import Launch, plan
from .report import write_reports


def run_table(
    table: Definition, settings: dict[str, Any], seeds: int, launch: Launch, work_dir: Path
) -> tuple[str, bool]:
    """Returns the table as text, and whether every run has finished."""
    runs, unusable = plan(table, settings, seeds, launch, work_dir)
    errors = defaultdict(list, {name: [error] for name, error in unusable.items()})
    for name, error in unusable.items():
        say(f"{name} is left out: {error}")
    failures = execute(runs, launch)
    for run in (run for run in runs if run.folder in failures):
        errors[run.row.name].append(f"seed {run.seed}: {failures[run.folder]}")
    reuse_freed_memory()  # as `smallobj predict` does, for the latency
    content, path = collect(table, runs, errors), work_dir / f"{table.path.stem}_results.json"
    results.write(path, content)
    text = write_reports(content, path)
    say(f"Wrote {path}, and the same as .html, .md, .csv and .tex.")
    return text, not errors


def dry_run(
    table: Definition, settings: dict[str, Any], seeds: int, launch: Launch, work_dir: Path
) -> str:
    """The work that is left, with its time from a few steps of each row. Nothing is written."""
    runs, unusable = plan(table, settings, seeds, launch, work_dir)
    MMLogger.get_instance("dry run", log_level="WARNING")
    threads = torch.get_num_threads()
    torch.set_num_threads(threads_each(launch))
    left = {run.row.name: run.cfg for run in runs if not run.result.exists()}
    pace = {}
    for name, cfg in left.items():
        say(f"Timing a few steps of {name}.")
        try:
            pace[name] = seconds_a_sample(cfg, launch.amp)
        except UserError as error:
            unusable[name] = str(error)
    torch.set_num_threads(threads)
    rows: list[list[Cell]] = [
        [name, f"unusable: {error}", None] for name, error in unusable.items()
    ]
    total = 0.0
    for run in (run for run in runs if run.row.name not in unusable):
        if run.result.exists():
            rows.append([run.name, "finished", None])
            continue
        seconds = run.samples * pace[run.row.name] / launch.processes
        total += seconds / launch.parallel
        state = "to resume" if latest_checkpoint(run.folder) else "to start"
        rows.append([run.name, state, str(timedelta(seconds=round(seconds)))])
    note = (
        f"{runs[0].samples:,} samples a run. About {timedelta(seconds=round(total))} of training "
        "steps, counting resumed runs whole. Loading and evaluation come on top."
    )
    return Table(table.title, ["Run", "State", "Time"], rows, note).as_text()
