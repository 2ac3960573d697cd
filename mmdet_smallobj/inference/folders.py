"""Runs a detector over many images, and writes the results into a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ..errors import UserError
from .drawing import draw
from .images import find_images, read_image, write_image
from .writers import WRITERS, Prediction, default_format

if TYPE_CHECKING:
    from .detector import Detector

_MARKER = ".smallobj-predictions"


def _claim(out: Path, images: dict[str, Path]) -> None:
    """Only earlier predictions may be overwritten. Label files have the same names as results."""
    if any((out / "pictures").resolve() in path.resolve().parents for path in images.values()):
        raise UserError(f"The pictures in {out} would overwrite the inputs. Choose another --out.")
    if not (out / _MARKER).exists():
        for pattern in ("*.txt", "detections.json", "pictures/*.jpg"):
            if other := next(out.glob(pattern), None):
                raise UserError(f"{other} is not a prediction of ours. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()


def predict_to_folder(
    detector: "Detector",
    sources: Sequence[Path],
    out: Path,
    file_format: str | None = None,
    pictures: bool = True,
) -> tuple[list[Prediction], list[UserError]]:
    """Return the predictions, and an error for each image that could not be read."""
    images = find_images(sources, skip=out / "pictures")
    _claim(out, images)
    predictions, failures = [], []
    try:
        for name, path in tqdm(images.items(), unit="image", disable=None):
            try:
                image = read_image(path)
                found = detector(image)
            except UserError as error:
                failures.append(error if str(path) in str(error) else UserError(f"{path}: {error}"))
                continue
            predictions.append(Prediction(name, path, (image.shape[1], image.shape[0]), found))
            if pictures:
                write_image(out / "pictures" / f"{name}.jpg", draw(image, found, detector.classes))
    finally:  # an interrupted run keeps what it has found
        writer = WRITERS[file_format or default_format(detector.classes)]
        for name, text in writer(predictions, detector.classes).items():
            (out / name).write_text(text, encoding="utf-8")
    return predictions, failures
