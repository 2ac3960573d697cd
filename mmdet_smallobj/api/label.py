"""Pre-labels photos as a dataset, and takes back what people have corrected."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from ..errors import UserError
from ..formats.layout import Findings
from ..inference.detector import Detector
from ..inference.labelling.corrections import take_corrections
from ..inference.labelling.folder import HISTORY, opened
from ..inference.labelling.photos import new_photos
from ..inference.labelling.prelabels import prelabel
from ..inference.sources import Finder, Input, is_video
from ..outputs import digest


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
    corrections: str | Path | None = None,
    classes: Sequence[str] | None = None,
    score_thr: float | None = None,
    config: str | Path | None = None,
    device: str | None = None,
) -> Labelling:
    """What `smallobj label` does. Photos that cannot be read are listed, and raise nothing.

        label("best.pth", "photos", out="dataset")
        label(corrections="export.zip", out="dataset").edited

    Args:
        model: it labels `photos`, and refreshes the dataset's labels that nobody has edited.
        photos: files, folders or patterns to add to the dataset.
        out: the dataset, which is a new folder or one that `label` made.
        corrections: an export from CVAT or Label Studio, which is taken before the model runs.
        classes, score_thr, config, device: as for `Detector`.
    """
    dataset = Path(out).expanduser()
    sources = [
        Path(p).expanduser() for p in ([photos] if isinstance(photos, str | Path) else photos)
    ]
    export = None if corrections is None else Path(corrections).expanduser()
    if model is None and (sources or not export or classes or config or score_thr is not None):
        raise UserError("Name a model and photos to label, or only --corrections to take.")
    if (export or not sources) and not (dataset / HISTORY).exists():
        raise UserError(f"`label` has not made {dataset}. Name a model and photos to make it from.")
    if export and not export.exists():
        raise UserError(f"{export}: no such file or folder.")
    finder, findings = Finder(), Findings()
    failures: list[UserError] = []
    paths = _photos_among(finder.find(sources).values(), dataset, findings) if sources else []
    detector = None if model is None else Detector(model, config, score_thr, device, classes)
    labelled = 0
    with opened(dataset) as folder:
        corrected = take_corrections(export, folder, findings) if export else 0
        if detector:
            settings = [*map(_content, (model, config)), score_thr, detector.reported_labels]
            stamp = sha256(json.dumps(settings).encode()).hexdigest()[:16]
            new = new_photos(paths, sources, folder, findings, failures)
            labelled = prelabel(detector, stamp, new, folder, findings, failures)
        folder.write_for_tools(failures)
        images = folder.images()
        edited = sum(map(folder.is_edited, images))
    notes = [*finder.take_notes(), *findings.take()]
    errors = list(dict.fromkeys(map(str, failures)))
    return Labelling(
        dataset, folder.classes, labelled, corrected, len(images), edited, notes, errors
    )


def _photos_among(files: Iterable[Input], dataset: Path, findings: Findings) -> list[Path]:
    inside, photos = dataset.resolve(), []
    for path in files:
        if not isinstance(path, Path) or is_video(path):
            findings.note("videos, passed over", path)
        elif not path.parent.resolve().is_relative_to(inside):
            photos.append(path)
    if not photos and not (dataset / HISTORY).exists():
        raise UserError(f"There are no photos outside {dataset} to label. Videos are not taken.")
    return photos


def _content(file_or_name: str | Path | None) -> str:
    path = Path(str(file_or_name))
    return digest(path) if path.is_file() else str(file_or_name)
