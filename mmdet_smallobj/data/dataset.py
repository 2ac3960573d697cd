"""Serves a dataset's records to mmdet and mmyolo pipelines."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from mmengine.logging import print_log
from mmengine.registry import DATASETS
from mmyolo.datasets.yolov5_coco import BatchShapePolicyDataset

from ..core.bands import Bands
from ..core.config_tree import kind
from ..core.records import Record
from ..errors import UserError
from ..formats import visdrone, voc
from ..formats.dataset import Dataset, open_dataset
from ..formats.layout import POINTS
from ..formats.repair import repair
from .collage import Collage
from .sampler import SeededIndex


@DATASETS.register_module()
class DetectionDataset(BatchShapePolicyDataset):
    """One split of the dataset at `data_root`. Other arguments are mmengine's and mmyolo's.

    The classes are the dataset's own, unless `metainfo` names some of them, or another order.
    `bands` is the model's, as it is stored.
    """

    data_format: str | None = None

    def __init__(
        self,
        *,
        data_root: str,
        split: str,
        data_format: str | None = None,
        ignore_classes: Sequence[str] = (),
        class_column: str | None = None,
        aoi: str | None = None,
        bands: dict[str, Any] | None = None,
        metainfo: dict[str, Any] | None = None,
        pipeline: Any = (),
        **options: Any,
    ) -> None:
        self.split, self.bands = split, Bands.from_stored(bands) if bands else Bands()
        self._open = partial(
            open_dataset,
            data_root,
            data_format or self.data_format,
            ignore_classes=ignore_classes,
            class_column=class_column,
            aoi=aoi,
        )
        metainfo = dict(metainfo or {})
        if ignore_classes or not self.METAINFO:
            layout = self._open().layout
            if tuple(metainfo.setdefault("classes", layout.classes)) == layout.classes:
                metainfo["category_ids"] = layout.category_ids
        pipeline = _loading_our_way(pipeline, paints=not options.get("test_mode"))
        super().__init__(data_root=str(data_root), metainfo=metainfo, pipeline=pipeline, **options)

    def full_init(self) -> None:
        if not self._fully_initialized:
            super().full_init()
            for step in () if self.test_mode else collages(self.pipeline):
                records = [self._stored(index)["record"] for index in range(len(self))]
                step.attach(records, self.bands)

    def load_data_list(self) -> list[dict[str, Any]]:
        where = f"The {self.split} split of {self.data_root}"
        data = self._open()
        records = data.read(self.split, self.metainfo["classes"])
        if records[0].image is None:
            raise UserError(f"{where} has labels but no images.")
        if not self.test_mode:  # scoring takes the labels as they are
            records = [_for_training(record, data) for record in records]
        objects = sum(len(record.labels) for record in records)
        if not self.test_mode and not objects:
            raise UserError(f"{where} has no labels to train on.")
        lines = [f"{where}: {len(records)} images, {objects} objects.", *data.findings.take()]
        print_log("\n  ".join(lines), "current")
        return [_info(index, record) for index, record in enumerate(records)]

    def _stored(self, index: int) -> dict[str, Any]:
        return super().get_data_info(index)

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """With the `instances` that mmdet's steps read. Ours read the `record`'s arrays."""
        info = self._stored(int(idx))
        info["bands"] = self.bands
        if isinstance(idx, SeededIndex):
            info["position"] = idx.position
        record = info["record"]
        columns = record.boxes.tolist(), record.labels.tolist(), record.ignored.tolist()
        info["instances"] = [
            {"bbox": box, "bbox_label": label, "ignore_flag": int(ignored)}
            for box, label, ignored in zip(*columns, strict=True)
        ]
        return info

    def prepare_data(self, idx: int) -> Any:
        if isinstance(idx, SeededIndex):
            random.seed(idx.seed)
            np.random.seed(idx.seed)
        sample = super().prepare_data(idx)
        if self.test_mode and "data_samples" in sample:
            # Metrics read these, whichever `meta_keys` the pipeline packs.
            info, views = self.get_data_info(idx), sample["data_samples"]
            for view in views if isinstance(views, list) else [views]:
                view.set_metainfo({key: info[key] for key in ("record", "instances", "img_id")})
        return sample


def _info(index: int, record: Record) -> dict[str, Any]:
    assert record.size_wh is not None
    width, height = record.size_wh
    place = {"img_id": index, "img_path": str(record.image), "width": width, "height": height}
    return {**place, "record": record}


def _for_training(record: Record, data: Dataset) -> Record:
    """Crowds become regions to paint over, and the other objects are repaired."""
    hidden = record.ignored & (not data.layout.trains_on_ignored)
    data.findings.note("crowds and ignored objects, painted", record.name, hidden.sum())
    regions = np.vstack([record.regions, record.boxes[hidden]])
    shown = replace(record, regions=regions, ignored=hidden).only(~hidden)
    return repair(shown, data.findings, points=data.layout.protocol == POINTS)


def collages(step: Any) -> Iterator[Collage]:
    """The crop and mosaic steps of a pipeline, those inside MixUp and RandomChoice too."""
    if isinstance(step, Collage):
        yield step
    for inner in filter(None, (getattr(step, k, None) for k in ("pre_transform", "transforms"))):
        for child in inner if isinstance(inner, list) else [inner]:
            yield from collages(child)


def _loading_our_way(steps: Any, paints: bool) -> list[Any]:
    """Load with `LoadImageBGR`, inside Mosaic and MixUp too, and then paint the ignored regions.

    The dataset does this itself so that no pipeline can misread a raster, or teach those regions
    as background.
    """
    changed = []
    for step in steps:
        if isinstance(step, dict):
            nested = [key for key in ("pre_transform", "transforms") if step.get(key)]
            step = {**step, **{key: _loading_our_way(step[key], paints) for key in nested}}
            given = {key for key, value in step.items() if value} - {"type", "_scope_"}
            if kind(step) == "LoadImageFromFile" and given <= {"to_float32"}:
                step = {"type": "LoadImageBGR", "to_float32": bool(given)}
        elif isinstance(step, list):
            step = _loading_our_way(step, paints)
        changed.append(step)
        if paints and "LoadImage" in str(
            step.get("type") if isinstance(step, dict) else type(step)
        ):
            changed.append({"type": "PaintIgnoredRegions"})
    return changed


@DATASETS.register_module()
class VisDroneDataset(DetectionDataset):
    """`split` is train, val, test-dev or test-challenge."""

    METAINFO: ClassVar = {"classes": visdrone.CLASSES}
    data_format = "visdrone"


@DATASETS.register_module()
class VOCDevkitDataset(DetectionDataset):
    """`split` names a list in ImageSets/Main."""

    METAINFO: ClassVar = {"classes": voc.CLASSES}
    data_format = "voc"
