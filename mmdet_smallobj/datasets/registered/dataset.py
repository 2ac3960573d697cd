"""Serves a reader's records to mmdet and mmyolo pipelines."""

import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from mmengine.logging import print_log
from mmengine.registry import DATASETS
from mmyolo.datasets.yolov5_coco import BatchShapePolicyDataset

from ...errors import UserError
from .. import visdrone, voc
from ..records import Record
from .collage import Collage
from .sampler import SeededIndex


class RecordDataset(BatchShapePolicyDataset):
    """One split of the download at `data_root`. Other arguments are mmengine's and mmyolo's."""

    reader: ModuleType
    learn_from_ignored: bool

    def __init__(self, *, data_root: str, split: str, pipeline: Any = (), **options: Any) -> None:
        self.split = split
        if not options.get("test_mode"):
            pipeline = _paint_after_loading(pipeline)
        super().__init__(data_root=str(data_root), pipeline=pipeline, **options)

    def full_init(self) -> None:
        if not self._fully_initialized:
            super().full_init()
            for step in () if self.test_mode else _collages(self.pipeline):
                step.attach([self.get_data_info(i) for i in range(len(self))])

    def load_data_list(self) -> list[dict[str, Any]]:
        where = f"The {self.split} split of {self.data_root}"
        if tuple(self.metainfo["classes"]) != self.reader.CLASSES:
            raise UserError(f"{where} has fixed classes. Remove `classes` from its metainfo.")
        records = self.reader.read_split(Path(self.data_root), self.split)
        if records[0].image is None:
            raise UserError(f"{where} has labels but no images.")
        if not self.test_mode and not all(record.labelled for record in records):
            raise UserError(f"{where} has no labels to train on.")
        repairs: Counter[str] = Counter()
        infos = [self._describe(i, record, repairs) for i, record in enumerate(records)]
        notes = [f"{count} {what}" for what, count in repairs.items() if count]
        print_log(f"{where}: {', '.join([f'{len(records)} images', *notes])}.", "current")
        return infos

    def _describe(self, index: int, record: Record, repairs: Counter[str]) -> dict[str, Any]:
        assert record.size_wh is not None
        boxes, labels, ignored, regions = (
            record.boxes,
            record.labels,
            record.ignored,
            record.regions,
        )
        if not self.test_mode:  # scoring takes the labels as they are
            if not self.learn_from_ignored:
                regions = np.vstack([regions, boxes[ignored]])
                boxes, labels = boxes[~ignored], labels[~ignored]
            boxes, labels = _repair(boxes, labels, record.size_wh, repairs)
            ignored = np.zeros(len(labels), bool)
        rows = zip(boxes.tolist(), labels.tolist(), ignored.tolist(), strict=True)
        return {
            "img_id": index,
            "img_path": str(record.image),
            "width": record.size_wh[0],
            "height": record.size_wh[1],
            "instances": [{"bbox": b, "bbox_label": c, "ignore_flag": int(i)} for b, c, i in rows],
            "ignored_regions": regions,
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


def _repair(
    boxes: np.ndarray, labels: np.ndarray, size_wh: tuple[int, int], repairs: Counter[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Clip boxes to the image, and drop those that are empty or repeated."""
    clipped = boxes.clip(0, size_wh * 2)
    solid = (clipped[:, 2:] > clipped[:, :2]).all(1)
    first = np.zeros(len(boxes), bool)
    first[np.unique(np.column_stack([clipped, labels]), axis=0, return_index=True)[1]] = True
    repairs["boxes clipped to the image"] += int((solid & (clipped != boxes).any(1)).sum())
    repairs["zero-size boxes dropped"] += int((~solid).sum())
    repairs["duplicate boxes dropped"] += int((solid & ~first).sum())
    return clipped[solid & first], labels[solid & first]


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
class VisDroneDataset(RecordDataset):
    """`split` is train, val, test-dev or test-challenge."""

    METAINFO: ClassVar = {"classes": visdrone.CLASSES}
    reader = visdrone
    learn_from_ignored = False


@DATASETS.register_module()
class VOCDevkitDataset(RecordDataset):
    """`split` names a list in ImageSets/Main. Difficult objects are trained on, as in SSD."""

    METAINFO: ClassVar = {"classes": voc.CLASSES}
    reader = voc
    learn_from_ignored = True
