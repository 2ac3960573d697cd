"""Runs a detector over many files, and writes the results into a folder."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from ..core.drawing import draw
from ..core.images import write_image
from ..errors import UserError
from ..formats.table import ONE_FILE_AN_IMAGE, Result, default_format, result_text
from ..outputs import OutputFolder
from .detector import Detector, Prediction
from .sources import Video, find_files, is_video, open_video_writer


@dataclass
class Summary:
    """`renamed` holds the files whose stem another had taken, by their new names."""

    renamed: dict[str, Path]
    images: int = 0
    objects: int = 0
    failures: list[UserError] = field(default_factory=list)


def _count_images(path: Path) -> int:
    with suppress(UserError):  # reported when its turn comes
        return Video(path).length if is_video(path) else 1
    return 0


def _drawn(
    predictions: Iterable[Prediction], classes: Sequence[str], folder: Path
) -> Iterator[Prediction]:
    """Pass the predictions on, leaving a picture of each image and a video of each video."""
    for name, group in groupby(predictions, lambda prediction: prediction.name):
        writer = None
        try:
            for prediction in group:
                yield prediction
                in_video = prediction.frame is not None
                picture = draw(prediction.image, prediction.found, classes, steady=in_video)
                if in_video and prediction.path:
                    target, source = folder / f"{name}.mp4", prediction.path
                    writer = writer or open_video_writer(target, Video(source).fps, picture)
                    writer.write(picture)
                else:
                    write_image(folder / f"{name}.jpg", picture)
        finally:
            if writer:
                writer.release()


def predict_to_folder(
    detector: Detector,
    sources: Sequence[str | Path],
    out: Path,
    file_format: str | None = None,
    pictures: bool = True,
) -> Summary:
    files = find_files(sources, skip=out / "pictures")
    folder = OutputFolder(out)
    file_format = file_format or default_format(detector.classes)
    summary = Summary({name: path for name, path in files.items() if name != path.stem})
    unsaved: list[Result] = []

    def flush() -> None:
        pieces = result_text(file_format, unsaved, detector.classes)
        for name, group in groupby(pieces, lambda piece: piece[0]):
            with folder.writing(name) as partial:
                partial.write_text("".join(text for _, text in group), encoding="utf-8")
        unsaved.clear()

    predictions = detector.predict_named({**files}, summary.failures.append)
    if pictures:
        predictions = _drawn(predictions, detector.classes, out / "pictures")
    try:
        total = sum(map(_count_images, files.values()))
        for p in tqdm(predictions, total=total, unit="image", disable=None):
            name = p.name if p.frame is None else f"{p.name}/{p.frame:07d}"
            unsaved.append(Result(name, files[p.name], p.image.shape[1::-1], p.found, p.frame))
            summary.images += 1
            summary.objects += len(p.found)
            if file_format in ONE_FILE_AN_IMAGE:
                flush()
    finally:  # an interrupted run keeps what it has found
        flush()
    return summary
