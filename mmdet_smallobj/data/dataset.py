"""Serves a dataset's records to mmdet and mmyolo pipelines."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from mmengine.logging import print_log
from mmengine.registry import DATASETS
from mmyolo.datasets.yolov5_coco import BatchShapePolicyDataset

from ..core.records import Record
from ..errors import UserError
from ..formats import visdrone, voc
from ..formats.dataset import Dataset, open_dataset
from ..formats.repair import repair
from ..formats.splits import HELD_OUT
from .collage import Collage
from .sampler import SeededIndex


@DATASETS.register_module()
class DetectionDataset(BatchShapePolicyDataset):
    """One split of the dataset at `data_root`. Other arguments are mmengine's and mmyolo's.

    The classes are the dataset's own, unless `metainfo` names some of them, or another order.
    """

    data_format: str | None = None

    def __init__(
        self,
        *,
        data_root: str,
        split: str,
        data_format: str | None = None,
        metainfo: dict[str, Any] | None = None,
        pipeline: Any = (),
        **options: Any,
    ) -> None:
        self.split, self.data_format = split, data_format or self.data_format
        metainfo = {**self.METAINFO, **(metainfo or {})}
        if not self.METAINFO:
            layout = open_dataset(data_root, self.data_format).layout
            if tuple(metainfo.setdefault("classes", layout.classes)) == layout.classes:
                metainfo["category_ids"] = layout.category_ids
        if not options.get("test_mode"):
            pipeline = _paint_after_loading(pipeline)
        super().__init__(data_root=str(data_root), metainfo=metainfo, pipeline=pipeline, **options)

    def full_init(self) -> None:
        if not self._fully_initialized:
            super().full_init()
            for step in () if self.test_mode else _collages(self.pipeline):
                step.attach([self.get_data_info(i) for i in range(len(self))])

    def load_data_list(self) -> list[dict[str, Any]]:
        where = f"The {self.split} split of {self.data_root}"
        data = open_dataset(self.data_root, self.data_format)
        records = data.read(self.split, self.metainfo["classes"])
        if records[0].image is None:
            raise UserError(f"{where} has labels but no images.")
        infos = [self._describe(index, record, data) for index, record in enumerate(records)]
        if not self.test_mode and not any(info["instances"] for info in infos):
            raise UserError(f"{where} has no labels to train on.")
        objects = sum(len(info["instances"]) for info in infos)
        lines = [f"{where}: {len(records)} images, {objects} objects.", *data.findings.take()]
        if self.split.endswith(HELD_OUT):
            lines.append("There is no validation split, so this seeded fifth is not trained on.")
        print_log("\n  ".join(lines), "current")
        return infos

    def _describe(self, index: int, record: Record, data: Dataset) -> dict[str, Any]:
        assert record.size_wh is not None
        width, height = record.size_wh
        if not self.test_mode:  # scoring takes the labels as they are
            # VOC's difficult objects are trained on, as in SSD. Crowds are painted over.
            hidden = record.ignored & (data.format != "voc")
            data.findings.note("crowds and ignored objects, painted", record.name, hidden.sum())
            regions = np.vstack([record.regions, record.boxes[hidden]])
            record = replace(record, regions=regions, ignored=hidden).only(~hidden)
            record = repair(record, data.findings)
        columns = record.boxes.tolist(), record.labels.tolist(), record.ignored.tolist()
        rows = zip(*columns, strict=True)
        return {
            "img_id": index,
            "img_path": str(record.image),
            "width": width,
            "height": height,
            "instances": [{"bbox": b, "bbox_label": c, "ignore_flag": int(i)} for b, c, i in rows],
            "ignored_regions": record.regions,
            "record": vars(record) if self.test_mode else None,
        }

    def prepare_data(self, idx: int) -> Any:
        if isinstance(idx, SeededIndex):
            random.seed(idx.seed)
            np.random.seed(idx.seed)
        sample = super().prepare_data(int(idx))
        if self.test_mode and "data_samples" in sample:
            # Metrics read these, whichever `meta_keys` the pipeline packs.
            info, views = self.get_data_info(idx), sample["data_samples"]
            for view in views if isinstance(views, list) else [views]:
                view.set_metainfo({key: info[key] for key in ("record", "instances", "img_id")})
        return sample


def _collages(step: Any) -> Iterator[Collage]:
    """The crop and mosaic steps of a pipeline, those inside MixUp and RandomChoice too."""
    if isinstance(step, Collage):
        yield step
    for inner in filter(None, (getattr(step, k, None) for k in ("pre_transform", "transforms"))):
        for child in inner if isinstance(inner, list) else [inner]:
            yield from _collages(child)


def _paint_after_loading(steps: Any) -> list[Any]:
    """Follow each image load with `PaintIgnoredRegions`, those inside Mosaic and MixUp too.

    The dataset does this itself so that no pipeline can teach those regions as background.
    """
    painted = []
    for step in steps:
        if isinstance(step, dict):
            nested = [key for key in ("pre_transform", "transforms") if step.get(key)]
            step = {**step, **{key: _paint_after_loading(step[key]) for key in nested}}
        elif isinstance(step, list):
            step = _paint_after_loading(step)
        painted.append(step)
        if "LoadImage" in str(step.get("type") if isinstance(step, dict) else type(step)):
            painted.append({"type": "PaintIgnoredRegions"})
    return painted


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
