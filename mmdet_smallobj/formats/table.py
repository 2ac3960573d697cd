"""Lists the formats. To add one, write a file that defines its `FORMAT`, and name it here."""

from collections.abc import Iterable, Sequence

from ..errors import UserError
from . import coco, csv_boxes, csv_points, cvat, dota, gis, labelme, visdrone, voc, yolo
from .format import CategoryIds, Pieces, ResultFiles
from .format import Result as Result

_MODULES = (visdrone, voc, coco, yolo, cvat, labelme, dota, csv_boxes, csv_points, gis)
_FORMATS = [module.FORMAT for module in _MODULES]
_FOR_ANY_CLASSES = coco.FORMAT.name

LABEL_FILES = {each.name: each.labels for each in _FORMATS}
RESULT_FILES = {each.name: each.results for each in _FORMATS if each.results}
RESULT_FORMATS = tuple(RESULT_FILES)
ONE_FILE_AN_IMAGE = tuple(name for name, files in RESULT_FILES.items() if files.one_file_an_image)


def default_format(classes: Sequence[str]) -> str:
    """The format of the dataset that the classes belong to, which `smallobj score` reads."""
    own = (name for name, files in RESULT_FILES.items() if set(files.default_for) == set(classes))
    return next(own, _FOR_ANY_CLASSES)


def result_files(name: str) -> ResultFiles:
    if name not in RESULT_FILES:
        raise UserError(f"A format of results is one of {', '.join(RESULT_FILES)}, not {name!r}.")
    return RESULT_FILES[name]


def result_text(
    name: str, results: Iterable[Result], classes: Sequence[str], category_ids: CategoryIds = None
) -> Pieces:
    """Results in the format `name`, as file names and pieces of their text.

    The pieces of one file come together and in order. `results` may be gone through several times,
    and is never held in memory. With no results, this gives the files that are not an image's own,
    and refuses classes that the format cannot express.
    """
    return result_files(name).write(results, classes, category_ids)
