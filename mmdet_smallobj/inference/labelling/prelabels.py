"""Has a model label new photos, and refresh the labels that nobody has edited."""

import json
import shlex
from collections.abc import Sequence
from hashlib import sha256

import numpy as np
from tqdm import tqdm

from ...core.detections import Detections
from ...core.records import Record
from ...errors import UserError
from ...formats.layout import Findings, class_name, find_class
from ...formats.repair import repair
from ..detector import Detector
from .folder import CLASS_LIST, LabelFolder, Version, fingerprint, label_name
from .photos import Photo, put_in_place


def check_draws_boxes(detector: Detector) -> None:
    if detector.backend.description.gives_points:
        raise UserError(
            f"{detector.model_file.weights} finds points, and `label` makes a dataset of boxes. "
            "Run `smallobj predict` with `--format csv` or `--format gpkg`, and correct that file."
        )


def prelabel(
    detector: Detector,
    photos: Sequence[Photo],
    folder: LabelFolder,
    findings: Findings,
    failures: list[UserError],
) -> int:
    """Returns how many images were labelled.

    An image is put in place after its labels, so a kill leaves none that seems to have no objects.
    """
    model = _stamp(detector)
    table = _adopt_classes(detector, folder)
    by_image = {photo.image: photo for photo in (*_stale(folder, model), *photos)}
    waiting = {photo.path.absolute(): photo for photo in by_image.values()}  # so ~ is only a letter
    labelled = 0
    predictions = detector.predict(list(waiting), on_error=failures.append) if waiting else ()
    for prediction in tqdm(predictions, total=len(waiting), unit="image", disable=None):
        assert prediction.path is not None
        photo = waiting[prediction.path]
        if not folder.is_edited(photo.image):
            record = _as_labels(prediction.found, table, photo.image, prediction.size_wh)
            boxes = fingerprint(record, folder.classes)
            folder.remember(Version(photo.image, photo.identity, model, boxes))
            folder.write_prelabels(record)
            labelled += 1
        if not (folder.path / photo.image).exists():
            put_in_place(photo, folder.path, findings)
    folder.write_classes()
    return labelled


def _stamp(detector: Detector) -> str:
    """What tells this model and its settings from others."""
    file = detector.model_file
    settings = [
        file.digests,
        file.score_thr,
        detector.reported_labels,
        detector.zoom,
        detector.bands,
    ]
    return sha256(json.dumps(settings).encode()).hexdigest()[:16]


def _stale(folder: LabelFolder, model: str) -> list[Photo]:
    latest = (folder.history[image][-1] for image in folder.images() if not folder.is_edited(image))
    stale = (version for version in latest if version.model != model or not folder.holds(version))
    return [Photo(folder.path / version.image, version.photo, version.image) for version in stale]


def _as_labels(found: Detections, table: np.ndarray, name: str, size_wh: tuple[int, int]) -> Record:
    """To a tenth of a pixel, which survives the way through a labelling tool."""
    boxes, labels = found.boxes.astype(float).round(1), table[found.labels]
    record = Record(name, None, size_wh, boxes, labels, np.zeros(len(found), bool))
    return repair(record, Findings())


def _adopt_classes(detector: Detector, folder: LabelFolder) -> np.ndarray:
    """The dataset's label for each of the model's. Its classes stand once anything is edited."""
    names = {label: class_name(detector.classes[label]) for label in detector.reported_labels}
    if folder.may_write_classes() and not any(map(folder.is_edited, folder.history)):
        _replace_classes(tuple(names.values()), folder)
    elif not folder.classes:
        raise UserError(f"{folder.path} has edited labels, but no {CLASS_LIST}. Put it back.")
    table = np.full(len(detector.classes), -1)
    table[list(names)] = [find_class(name, folder.classes) for name in names.values()]
    if unknown := [name for label, name in names.items() if table[label] < 0]:
        shared = [detector.classes[label] for label in names if table[label] >= 0]
        cure = f"Add --classes {shlex.join(shared)}" if shared else "Choose another --out"
        raise UserError(
            f"The model has the class {unknown[0]!r}, and {folder.path} has been edited with only "
            f"{', '.join(folder.classes)}. Its edited labels would say that their images have no "
            f"such object. {cure} or, if they have none, add the name at the end of {CLASS_LIST}."
        )
    return table


def _replace_classes(classes: tuple[str, ...], folder: LabelFolder) -> None:
    """Until every image has its new labels there is no list of classes, so nothing is misread."""
    if classes == folder.classes:
        return
    if folder.classes:
        folder.files.remove(CLASS_LIST)
        for image in folder.history:
            folder.files.remove(label_name(image))
    folder.classes = classes
    if not folder.images():
        folder.write_classes()
