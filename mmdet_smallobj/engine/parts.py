"""Has a resumed run or a test follow the hold-out that its checkpoint was trained with."""

from typing import Any

from mmengine import Config

from ..core.config_tree import innermost_dataset
from ..errors import UserError
from ..formats.splits import held_out_twin, is_part, whole_split


def _dataset(cfg: Config, stage: str) -> Any:
    return innermost_dataset(cfg.get(f"{stage}_dataloader") or {})


def _left_out(trained_on: str | None, part: str) -> str | None:
    """The images of `part`'s split that training on `trained_on` did not see, if there are any."""
    if trained_on is None or not is_part(trained_on):
        return None
    rule = trained_on.removeprefix(whole_split(trained_on))
    return held_out_twin(whole_split(part) + rule)


def follow_in_test(cfg: Config, trained_on: str | None) -> None:
    """A model that held nothing out comes from other data, so it is tested on the whole split."""
    dataset = _dataset(cfg, "test")
    if is_part(dataset.get("split")):
        dataset.split = _left_out(trained_on, dataset.split) or whole_split(dataset.split)


def follow_in_training(cfg: Config, trained_on: str | None) -> None:
    """Go on with the parts that the run began with, whatever a new run would hold out."""
    train, val, test = (_dataset(cfg, stage) for stage in ("train", "val", "test"))
    if trained_on is None or not is_part(val.get("split")):
        return
    if whole_split(trained_on) != whole_split(val.split):
        return
    unseen = _left_out(trained_on, val.split)
    if unseen is None and is_part(test.get("split", val.split)):
        raise UserError(
            f"The run has trained on all of the {trained_on} split, so no part of that can "
            "validate it. Name another split with --val-split."
        )
    train.split, val.split = trained_on, unseen or test.split
    follow_in_test(cfg, trained_on)
