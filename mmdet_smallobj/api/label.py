"""Pre-labels photos as a dataset, and takes back what people have corrected."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError
from ..formats.layout import Findings
from ..inference.detector import Detector
from ..inference.labelling.corrections import take_corrections
from ..inference.labelling.folder import HISTORY, opened
from ..inference.labelling.photos import new_photos
from ..inference.labelling.places import Places
from ..inference.labelling.prelabels import check_draws_boxes, prelabel
from ..inference.labelling.videos import new_frames
from ..inference.sources import Finder, is_video
from ..inference.streams import Stream


@dataclass(frozen=True)
class Labelling:
    """What `label` did, and what the dataset now holds. It prints as the command's text.

    Attributes:
        labelled: how many images the model labelled in this run.
        corrected: how many took their labels from the export in this run.
        images: how many the dataset has.
        edited: how many of them have labels that someone has edited. The rest are model-labelled.
        notes: what was passed over, copied or kept.
        failures: what is wrong with each file that could not be read.
    """

    dataset: Path
    classes: tuple[str, ...]
    labelled: int
    corrected: int
    images: int
    edited: int
    notes: list[str]
    failures: list[str]

    def __repr__(self) -> str:
        done = f"Labelled by the model: {self.labelled:,}. Corrections taken: {self.corrected:,}."
        state = (
            f"Images in {self.dataset}: {self.images:,}, with {self.edited:,} edited and "
            f"{self.images - self.edited:,} model-labelled."
        )
        tools = f"The files for CVAT and Label Studio are in {self.dataset / 'import'}."
        return "\n".join([*self.notes, done, state, tools])


def label(
    model: str | Path | None = None,
    photos: str | Path | Iterable[str | Path] = (),
    *,
    out: str | Path,
    every: float | None = None,
    corrections: str | Path | None = None,
    classes: Sequence[str] | None = None,
    score_thr: float | None = None,
    zoom: float | None = None,
    bands: Sequence[int] | None = None,
    config: str | Path | None = None,
    device: str | None = None,
) -> Labelling:
    """What `smallobj label` does. Photos that cannot be read are listed, and raise nothing.

        label("best.pth", "photos", out="dataset")
        label("best.pth", "flight.mp4", out="dataset", every=5)
        label(corrections="export.zip", out="dataset").edited

    Args:
        model: it labels `photos`, and refreshes the dataset's labels that nobody has edited.
        photos: photos, videos, folders or patterns to add to the dataset.
        out: the dataset, which is a new folder or one that `label` made.
        every: the seconds between the frames that are taken from a video. Videos need it.
        corrections: an export from CVAT or Label Studio, which is taken before the model runs.
        classes, score_thr, zoom, bands, config, device: as for `Detector`.
    """
    dataset = Path(out).expanduser()
    sources = _paths_of(photos)
    export = None if corrections is None else Path(corrections).expanduser()
    of_the_model = (every, classes, score_thr, zoom, bands, config)
    if model is None and (sources or not export or any(o is not None for o in of_the_model)):
        raise UserError("Name a model and photos to label, or only --corrections to take.")
    _check_job(dataset, sources, every, export)
    finder, findings = Finder(), Findings()
    failures: list[UserError] = []
    paths, videos = _photos_and_videos(finder, sources, dataset)
    if videos and not every:
        if not paths:
            raise UserError(
                f"{videos[0]} is a video. Say how many seconds apart to take its frames, as in "
                "--every 5."
            )
        findings.note("videos, passed over without --every SECONDS", videos[0], len(videos))
    detector, labelled = None, 0
    if model is not None:
        detector = Detector(model, config, score_thr, device, classes, zoom, bands)
        check_draws_boxes(detector)
    with opened(dataset) as folder:
        corrected = take_corrections(export, folder, findings) if export else 0
        if detector:
            places = Places(folder, sources)
            new = new_photos(paths, places, folder, findings, failures)
            labelled = prelabel(detector, new, folder, findings, failures)
            if every and videos:
                with new_frames(videos, every, places, folder, failures) as frames:
                    labelled += prelabel(detector, frames, folder, findings, failures)
        folder.write_for_tools(failures)
        images = folder.images()
        edited = sum(map(folder.is_edited, images))
    notes = [*finder.take_notes(), *findings.take()]
    errors = list(dict.fromkeys(map(str, failures)))
    return Labelling(
        dataset, folder.classes, labelled, corrected, len(images), edited, notes, errors
    )


def _paths_of(photos: str | Path | Iterable[str | Path]) -> list[Path]:
    sources = [photos] if isinstance(photos, str | Path) else list(photos)
    for stream in filter(None, map(Stream.parse, sources)):
        raise UserError(f"{stream} is a stream. Record it to a file, and label that.")
    return [Path(source).expanduser() for source in sources]


def _check_job(
    dataset: Path, sources: list[Path], every: float | None, export: Path | None
) -> None:
    if every is not None and not every > 0:
        raise UserError(f"--every is a number of seconds above 0, but got {every}.")
    if (export or not sources) and not (dataset / HISTORY).exists():
        raise UserError(f"`label` has not made {dataset}. Name a model and photos to make it from.")
    if dataset.is_file():
        raise UserError(f"{dataset} is a file. --out names the dataset's folder.")
    if export and not export.exists():
        raise UserError(f"{export}: no such file or folder.")


def _photos_and_videos(
    finder: Finder, sources: list[Path], dataset: Path
) -> tuple[list[Path], list[Path]]:
    """The dataset's own images are left out."""
    inside = dataset.resolve()
    files = [path for path in finder.find(sources).values() if isinstance(path, Path)]
    videos = [path for path in files if is_video(path)]
    photos = [p for p in files if not is_video(p) and not p.parent.resolve().is_relative_to(inside)]
    if not photos and not videos and not (dataset / HISTORY).exists():
        raise UserError(f"There are no photos outside {dataset} to label.")
    return photos, videos
