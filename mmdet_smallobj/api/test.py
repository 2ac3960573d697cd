"""Score a model on a dataset from Python."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import UserError
from ..files import CONFIG_DIR
from .settings import StrPath, overrides

_SHARED_WORK_DIR = "work_dirs/test"


def test(
    model: StrPath,
    data: StrPath | None = None,
    *,
    config: StrPath | None = None,
    split: str | None = None,
    work_dir: StrPath | None = None,
    data_format: str | None = None,
    ignore_classes: Sequence[str] | None = None,
    class_column: str | None = None,
    aoi: StrPath | None = None,
    match_distance: float | str | None = None,
    train_split: str | None = None,
    val_split: str | None = None,
    coco: bool = False,
    tta: bool = False,
    out: StrPath | None = None,
    show: bool = False,
    show_dir: StrPath | None = None,
    wait_time: float = 2,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str | None = None,
) -> dict[str, float]:
    """Do what `smallobj test` does, and return the scores in percent. The keywords are its options.

    Args:
        model: a checkpoint, or a name that `smallobj models` lists.
        config: needed for a checkpoint from elsewhere or with your own modules, and for `tta`.

    Example:
        >>> test("run/best.pth", data="my_data")["coco/AP"]
    """
    from .. import register  # noqa: F401

    # isort: split
    from mmdet.engine.hooks.utils import trigger_visualization_hook

    from ..engine import checkpoint, jobs
    from ..engine.config import read_config

    settings = overrides(
        cfg_options,
        data=data,
        data_format=data_format,
        ignore_classes=ignore_classes,
        class_column=class_column,
        aoi=aoi,
        match_distance=match_distance,
        train_split=train_split,
        val_split=val_split,
        load_from=model,
        work_dir=work_dir,
        launcher=launcher,
    )
    loaded = checkpoint.load(settings["load_from"])
    if config is None:
        cfg = _stored_config(loaded, settings)
    else:
        cfg = read_config(os.fspath(config), settings)
    shares_folder = config is None and "work_dir" not in settings
    if shares_folder:
        cfg.work_dir = _SHARED_WORK_DIR
    if show or show_dir:
        folder = show_dir and os.fspath(show_dir)
        drawing = Namespace(show=show, show_dir=folder, wait_time=wait_time)
        cfg = trigger_visualization_hook(cfg, drawing)
    dump = None if out is None else os.fspath(out)
    return jobs.test(
        cfg, split=split, tta=tta, coco=coco, out=dump, loaded=loaded, apart=shares_folder
    )


def _stored_config(loaded: dict[str, Any], settings: dict[str, Any]) -> Any:
    """A config that tests the checkpoint's own model, through its own pipeline."""
    from ..core.config_tree import nodes
    from ..engine import stored_config
    from ..engine.config import read_config

    source, stored = settings["load_from"], loaded.get("inference")
    if not stored or not stored.get("pipeline"):
        raise UserError(
            f"{source} does not say how it is tested. Name its config too, as in "
            "`smallobj test CONFIG CHECKPOINT`."
        )
    if "data" not in settings:
        raise UserError(f"Name the dataset to test {source} on, as in `--data path/to/VisDrone`.")
    stored_config.vet(stored, source)
    for step in nodes(stored["pipeline"]):  # these would choose where images are read from
        step.pop("backend_args", None)
        step.pop("file_client_args", None)
    own = {
        "default_scope": stored["default_scope"],
        "model": stored["model"],
        "test_dataloader.dataset.pipeline": stored["pipeline"],
    }
    return read_config(CONFIG_DIR / "_base_/stored_model.py", own | settings)
