"""The dataset layouts that `--data` recognises, and what follows from each."""

from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from ..errors import UserError
from . import visdrone, voc


@dataclass(frozen=True)
class Format:
    """A reader module, the registered names that go with it, and its usual splits."""

    name: str
    reader: ModuleType
    dataset: str
    metric: str
    train_split: str
    test_split: str


FORMATS = (
    Format("voc", voc, "VOCDevkitDataset", "VOC07Metric", "trainval", "test"),
    Format("visdrone", visdrone, "VisDroneDataset", "VisDroneMetric", "train", "val"),
)


def detect_format(root: Path) -> Format:
    if not root.exists():
        raise UserError(f"{root}: no such file or folder.")
    for candidate in FORMATS:
        if candidate.reader.holds(root):
            return candidate
    raise UserError(
        f"{root} is not a dataset in a known layout. Expected VisDrone's folders, such as "
        "VisDrone2019-DET-val/images, or a VOCdevkit with VOC2007/ImageSets/Main."
    )
