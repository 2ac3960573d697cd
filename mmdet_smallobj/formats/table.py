"""Lists the formats."""

from collections.abc import Iterable, Iterator, Sequence

from .writers import ONE_FILE_AN_IMAGE as ONE_FILE_AN_IMAGE
from .writers import WRITERS, coco_files
from .writers import Result as Result
from .writers import default_format as default_format

RESULT_FORMATS = tuple(WRITERS)


def result_text(
    name: str,
    results: Iterable[Result],
    classes: Sequence[str],
    category_ids: Sequence[int | str] | None = None,
) -> Iterator[tuple[str, str]]:
    """Results in the format `name`, as file names and pieces of their text.

    The pieces of one file come together and in order. `results` may be gone through several times,
    and is never held in memory.
    """
    rows = list(results)
    files = coco_files(rows, classes, category_ids) if name == "coco" else None
    yield from (files or WRITERS[name](rows, classes)).items()
