"""Turns frames of videos into photos to label."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ...core.images import write_image
from ...errors import UserError
from ...outputs import digest
from ..video import read_video, stated_length
from .folder import LabelFolder
from .photos import Photo
from .places import Places

_SCRATCH = ".smallobj-frames"
_ROUNDING = 1e-3  # seconds, since some containers keep times in whole milliseconds


@contextmanager
def new_frames(
    videos: Sequence[Path],
    every: float,
    places: Places,
    folder: LabelFolder,
    failures: list[UserError],
) -> Iterator[list[Photo]]:
    """Those that the dataset lacks. For the block they are files on its disk, ready to be linked.

    A frame is known by its video's content and its number, so the video may be moved or renamed.
    """
    scratch, known = folder.path / _SCRATCH, folder.images_by_photo()
    photos: dict[str, Photo] = {}
    try:
        for video in videos:
            for identity, number, pixels in _frames(video, every, failures):
                if identity not in known:
                    known[identity] = places.for_frame(video, number)
                if identity not in photos and not (folder.path / known[identity]).exists():
                    path = scratch / f"{len(photos)}.jpg"
                    path.unlink(missing_ok=True)  # what a kill has left is a link to an image
                    write_image(path, pixels)
                    photos[identity] = Photo(path, identity, known[identity])
        yield list(photos.values())
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _frames(
    video: Path, every: float, failures: list[UserError]
) -> Iterator[tuple[str, int, np.ndarray]]:
    """The first of each interval: its identity, number and pixels. Damage is a failure."""
    last_interval = -1
    try:
        content = digest(video)
        frames = tqdm(read_video(video), "Reading", stated_length(video), False, disable=None)
        for number, time, pixels in frames:
            if (interval := math.floor((time + _ROUNDING) / every)) > last_interval:
                last_interval = interval
                yield f"{content} frame {number}", number, pixels
    except (UserError, OSError) as error:
        failures.append(UserError(error))
