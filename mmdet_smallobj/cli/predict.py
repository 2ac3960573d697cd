"""Detect and count objects in images, folders and videos, and write result files and pictures."""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import Interrupted


class _ResultFormats:
    """Their names, looked up only when needed, since the formats are slow to import."""

    def __iter__(self) -> Iterator[str]:
        from ..formats.map_results import MAP_FORMATS
        from ..formats.table import RESULT_FORMATS

        return iter(dict.fromkeys([*RESULT_FORMATS, *MAP_FORMATS]))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a name from `smallobj models`, a checkpoint, or an .onnx export")
    add("sources", nargs="+", help="images, videos, folders, patterns, stream URLs or camera:0")
    add("--out", required=True, type=Path, metavar="DIR")
    add(
        "--format",
        choices=_ResultFormats(),
        metavar="FORMAT",
        help="one of %(choices)s (default: the one that suits the model's classes)",
    )
    add("--classes", nargs="+", metavar="NAME", help="report these classes only")
    add("--score-thr", type=float, help="one threshold for all classes (default: the model's own)")
    add(
        "--zoom",
        type=float,
        metavar="Z",
        help="magnify the images by this (default: to the scale that the model was trained at)",
    )
    add(
        "--bands",
        nargs="+",
        type=int,
        metavar="N",
        help="where the images have the model's bands, counted from 1, such as 4 1 2",
    )
    add("--config", help="for a checkpoint from elsewhere, or with your modules")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--no-pictures", action="store_true", help="write the result files only")
    add("--track", action="store_true", help="follow a video's objects, and count each once")
    add(
        "--line",
        nargs=4,
        type=float,
        metavar=("X1", "Y1", "X2", "Y2"),
        help="track, and count the objects that cross this line, given in pixels",
    )
    add("--resume", action="store_true", help="go on with the run that is in --out")


def _say(note: str) -> None:
    print(note, file=sys.stderr)


@contextmanager
def _stopping_in_good_order() -> Iterator[None]:
    """SIGTERM unwinds the run as Ctrl-C does, so that its files are brought up to date."""

    def stop(number: int, frame: object) -> None:
        raise Interrupted(number)

    handler = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except (KeyboardInterrupt, Interrupted):
        _say("Stopped. What was done is saved. For files, the same command with --resume goes on.")
        raise
    finally:
        signal.signal(signal.SIGTERM, handler)


def run(args: argparse.Namespace) -> int:
    from .. import Detector
    from ..inference.folders import predict_to_folder
    from ..memory import reuse_freed_memory

    reuse_freed_memory()
    detector = Detector(
        args.model,
        args.config,
        args.score_thr,
        args.device,
        args.classes,
        zoom=args.zoom,
        bands=args.bands,
    )
    with _stopping_in_good_order():
        done = predict_to_folder(
            detector,
            args.sources,
            args.out,
            args.format,
            pictures=not args.no_pictures,
            resume=args.resume,
            track=args.track,
            line=args.line,
            say=_say,
        )
    if done.tally.table():
        _say(f"Results are in {args.out}.")
    for error in done.failures:
        _say(f"smallobj: error: {error}")
    return 2 if done.failures else 0
