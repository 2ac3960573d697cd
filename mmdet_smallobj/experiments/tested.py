"""The images that a run was tested on, and what it found in them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..core.config_tree import innermost_dataset
from ..core.detections import Detections
from ..core.records import Record
from ..engine.data_settings import open_configured
from ..formats.layout import Layout
from ..formats.results import read_results
from .plan import Run, images_used


class Tested(NamedTuple):
    records: Sequence[Record]
    results: Sequence[Detections]
    layout: Layout


def images_tested(run: Run) -> tuple[list[Record], Layout]:
    """With the classes that the run's config chose."""
    dataset = innermost_dataset(run.cfg.test_dataloader)
    data = open_configured(dataset)
    classes = tuple((dataset.get("metainfo") or {}).get("classes") or data.layout.classes)
    records = images_used(dataset, data.read(dataset.split, classes))
    return records, replace(data.layout, classes=classes)


def read_tested(run: Run) -> Tested | None:
    """From the result files of its last test, if those are in its folder."""
    folders = sorted(run.folder.glob("*/results"))
    if not folders:
        return None
    records, layout = images_tested(run)
    return Tested(records, read_results(folders[-1], records, layout), layout)
