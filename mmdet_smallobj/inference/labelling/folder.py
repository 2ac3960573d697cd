"""The dataset that `smallobj label` keeps, and what it remembers of each image."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import yaml
from filelock import FileLock, Timeout

from ...core.headers import image_size_wh
from ...core.records import Record
from ...errors import UserError
from ...files import replacing
from ...formats import for_cvat, for_label_studio, yolo
from ...formats.layout import Findings
from ...outputs import OutputFolder

CLASS_LIST = "data.yaml"
HISTORY = ".smallobj-labelling"
_CVAT, _CVAT_LABELS = "import/cvat.zip", "import/cvat-labels.json"
_TASKS, _INTERFACE = "import/label-studio.json", "import/label-studio.xml"


class Version(NamedTuple):
    """One state of an image's labels, and one line of the history.

    Attributes:
        image: its path in the dataset, such as images/monday/a.jpg.
        photo: what tells the photo that it was made from.
        model: what tells the model and its settings, or None for a person's correction.
        boxes: the labels' fingerprint.
    """

    image: str
    photo: str
    model: str | None
    boxes: str


def label_name(image: str) -> str:
    return str("labels" / PurePosixPath(image).relative_to("images").with_suffix(".txt"))


def fingerprint(record: Record, classes: Sequence[str]) -> str:
    """The same after a tool has reordered the boxes, renumbered the classes or rounded."""
    tenths = (10 * record.boxes).round().astype(int).tolist()
    rows = sorted([classes[label], *box] for label, box in zip(record.labels, tenths, strict=True))
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]


class LabelFolder:
    """A label is model-labelled for as long as the ledger vouches for its file."""

    def __init__(self, path: Path) -> None:
        self.path, self.files = path, OutputFolder(path, "label")
        has_classes = (path / CLASS_LIST).exists()
        self.classes = yolo.read_classes(path / CLASS_LIST) if has_classes else ()
        self.history: dict[str, list[Version]] = defaultdict(list)
        for line in (path / HISTORY).read_bytes().splitlines():
            with suppress(ValueError):  # a kill cut it short
                version = Version(*json.loads(line))
                self.history[version.image].append(version)

    def images(self) -> list[str]:
        return sorted(image for image in self.history if (self.path / image).exists())

    def images_by_photo(self) -> dict[str, str]:
        """The place of every photo that the dataset has had, by what tells that photo."""
        return {versions[-1].photo: image for image, versions in self.history.items()}

    def is_edited(self, image: str) -> bool:
        name = label_name(image)
        return (self.path / name).exists() and not self.files.is_ours(name)

    def read(self, image: str) -> Record:
        path, labels = self.path / image, self.path / label_name(image)
        if not labels.exists():
            return Record(image, path, image_size_wh(path))
        record = yolo.read_labels(labels, path, len(self.classes), False, Findings())
        return replace(record, name=image)

    def holds(self, version: Version) -> bool:
        """Whether the image's label file is in that state now."""
        with suppress(UserError):
            is_there = (self.path / label_name(version.image)).exists()
            return is_there and fingerprint(self.read(version.image), self.classes) == version.boxes
        return False

    def remember(self, version: Version) -> None:
        with (self.path / HISTORY).open("a") as history:
            history.write(f"\n{json.dumps(version)}")
        self.history[version.image].append(version)

    def write_classes(self) -> None:
        """Unless the user keeps the list. It names one split, so a flight's name makes no other."""
        if self.may_write_classes():
            content = {"train": "images", "names": dict(enumerate(self.classes))}
            self._write(CLASS_LIST, yaml.safe_dump(content, allow_unicode=True, sort_keys=False))

    def may_write_classes(self) -> bool:
        return self.files.is_ours(CLASS_LIST) or not (self.path / CLASS_LIST).exists()

    def write_prelabels(self, record: Record) -> None:
        self._write(label_name(record.name), "".join(f"{row}\n" for row in yolo.label_rows(record)))

    def write_correction(self, record: Record) -> None:
        """It ends unlike a pre-label, so that it counts as edited also if the boxes were right."""
        with replacing(self.path / label_name(record.name)) as partial:
            partial.write_text("\n".join(yolo.label_rows(record)) or "\n")

    def write_for_tools(self, failures: list[UserError]) -> None:
        """A CVAT task holds every image. Label Studio gets those that still need a person."""
        records = []
        for image in self.images():
            try:
                records.append(self.read(image))
            except UserError as error:
                failures.append(error)
        with self.files.writing(_CVAT) as partial:
            for_cvat.write_archive(partial, records, self.classes)
        self._write(_CVAT_LABELS, for_cvat.label_list(self.classes))
        unedited = (record for record in records if not self.is_edited(record.name))
        self._write(_TASKS, for_label_studio.tasks(unedited, self.classes))
        self._write(_INTERFACE, for_label_studio.interface(self.classes))

    def _write(self, name: str, text: str) -> None:
        with self.files.writing(name) as partial:
            partial.write_bytes(text.encode())


@contextmanager
def opened(path: Path) -> Iterator[LabelFolder]:
    """In another's dataset, an image with no label file is one with no objects, so none is used."""
    if not (path / HISTORY).exists() and any(not p.name.startswith(".") for p in path.glob("*")):
        raise UserError(f"{path} holds files, and `label` did not make it. Choose a new --out.")
    path.mkdir(parents=True, exist_ok=True)
    (path / HISTORY).touch()
    try:
        lock = FileLock(path / f"{HISTORY}.lock").acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another `label` is writing to {path}. Wait for it to end.") from error
    with lock:
        folder = LabelFolder(path)
        folder.files.check_free([_CVAT, _CVAT_LABELS, _TASKS, _INTERFACE])
        yield folder
