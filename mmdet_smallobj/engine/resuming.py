"""Lays a resuming command's optimiser settings over those that the checkpoint brings back."""

from collections.abc import Collection
from typing import Any

from mmengine.logging import print_log

Settings = list[dict[str, Any]]


def base_settings(optim_wrapper: Any, names: Collection[str]) -> Settings:
    """For each parameter group, these settings as they were before a schedule changed them."""
    return [
        {name: group.get(f"initial_{name}", group[name]) for name in names if name in group}
        for group in optim_wrapper.param_groups
    ]


def apply_settings(runner: Any, wanted: Settings, kept: Collection[str]) -> None:
    """Give each group its `wanted` settings but for the `kept` ones, and say what differed."""
    notes: dict[str, str] = {}
    restored = base_settings(runner.optim_wrapper, {name for group in wanted for name in group})
    for index, settings in enumerate(wanted):
        for name, new in settings.items():
            old = restored[index].get(name, new)
            if old == new:
                continue
            if name in kept:
                cure = f"To change it, give --cfg-options optim_wrapper.optimizer.{name}=VALUE."
                notes.setdefault(name, f"The optimiser's {name} stays {old}, as it was. {cure}")
            else:
                notes.setdefault(name, f"The optimiser's {name} changes from {old} to {new}.")
                _change(runner, index, name, old, new)
    for note in notes.values():
        print_log(note, "current")


def _change(runner: Any, index: int, name: str, old: Any, new: Any) -> None:
    """A scheduled setting stays at the same point of its schedule."""
    group = runner.optim_wrapper.param_groups[index]
    if f"initial_{name}" not in group:
        group[name] = new
        return
    group[name] = group[name] * new / old if old else new
    group[f"initial_{name}"] = new
    for scheduler in runner.param_schedulers or ():
        if scheduler.param_name == name:
            scheduler.base_values[index] = new
