"""From an orthophoto's file to a GeoPackage: seconds, peak memory, AP, and the boxes on seams.

Each rival has a process of its own, and its clock starts once the model is open and warm. All run
at zoom 1. A peer is named as `sahi:1408:IOS`, by its tiles' side and its measure of overlap. SAHI
needs `pip install sahi`.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
from orthos import SIDES, Ortho
from peak_memory import peak_mib
from peers import slicers

from mmdet_smallobj import Detector
from mmdet_smallobj.core.boxes import area, overlaps
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.headers import place_of
from mmdet_smallobj.evaluation.visdrone import evaluate
from mmdet_smallobj.formats.format import Result
from mmdet_smallobj.formats.map_results import GEOPACKAGE, write_geopackage
from mmdet_smallobj.inference.folders import predict_to_folder
from mmdet_smallobj.memory import reuse_freed_memory

OURS, WITH_PICTURE = "smallobj", "smallobj+picture"
MOST_SCORED = 300  # frames


def run(rival: str, model: str, score_thr: float | None, path: Path, out: Path):
    """Returns the seconds, the CPU's seconds, the peak in GiB, the classes and the tiling."""
    reuse_freed_memory()
    detector = Detector(model, score_thr=score_thr, zoom=1)
    detector(np.zeros((64, 64, 3), np.uint8))
    if rival not in (OURS, WITH_PICTURE):
        peer, tile, merging = rival.split(":")
        detect = getattr(slicers, peer)(detector.backend, int(tile), merging)
    start, cpu_start = time.perf_counter(), time.process_time()
    if rival in (OURS, WITH_PICTURE):
        with redirect_stdout(StringIO()):
            predict_to_folder(detector, [path], out, "gpkg", pictures=rival == WITH_PICTURE)
    else:
        result = Result(path.stem, path, (), replace(detect(path), place=place_of(path)))
        write_geopackage(out / GEOPACKAGE, [result], detector.classes, as_points=False)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    framing = detector.backend.description.framing
    return seconds, cpu_seconds, peak_mib() / 1024, detector.classes, framing


def read_layer(path: Path, raster: Path, classes) -> Detections:
    import pyogrio
    import shapely

    _, _, geometries, (names, scores, _) = pyogrio.raw.read(path)
    west, south, east, north = shapely.bounds(shapely.from_wkb(geometries)).T
    corners = place_of(raster).to_pixels(np.transpose([[west, east], [north, south]], (2, 1, 0)))
    return Detections(corners.reshape(-1, 4), scores, np.array(list(map(classes.index, names))))


def on_seams(ortho: Ortho, found: Detections, tiling) -> str:
    """Frames recur, so a label that a seam or a tile's edge crosses is compared with itself."""
    frames, firsts, boxes, labels, identities = ortho.whole_frames(), {}, [], [], []
    for record, corner in frames:
        first = firsts.setdefault(record.name, 10_000 * len(firsts))
        boxes.append(record.boxes + np.tile(corner, 2))
        labels.append(record.labels)
        identities.append(first + np.arange(len(record.labels)))
    boxes, labels, identities = map(np.concatenate, (boxes, labels, identities))
    rows, guesses, shared = overlaps(boxes, found.boxes)
    iou = shared / (area(boxes)[rows] + area(found.boxes)[guesses] - shared)
    hits = rows[(iou >= 0.5) & (labels[rows] == found.labels[guesses])]
    counts = np.bincount(hits, minlength=len(boxes))
    grid, crossed = tiling.tiles(ortho.side, ortho.side), np.zeros(len(boxes), bool)
    for axis, spans in enumerate((grid.xs, grid.ys)):
        lines = np.sort([*spans[1:, 0, 0], *spans[:-1, 0, 1], *spans[1:, 2, 0] + 8])
        crossed |= np.ptp(np.searchsorted(lines, boxes[:, axis::2]), axis=1) > 0
    others = np.bincount(identities[~crossed], minlength=identities.max() + 1)
    compared = crossed & (others[identities] > 0)
    shares = []
    for outcome in (counts > 0, counts > 1):
        totals = np.bincount(identities[~crossed], outcome[~crossed], len(others))
        elsewhere = (totals / others.clip(1))[identities[compared]]
        shares += [outcome[compared].mean(), elsewhere.mean()]
    text = "{:,} labels on seams: {:.1%} found ({:.1%} elsewhere), {:.2%} twice ({:.2%})"
    return text.format(compared.sum(), *shares)


def compare(ortho: Ortho, rivals: list[str], model: str, score_thr: float | None) -> None:
    share = ortho.valid_share()
    megapixels, ours = share * ortho.side**2 / 1e6, None
    print(f"{ortho.path.name}: {share:.0%} valid, which is {megapixels:,.0f} megapixels")
    for rival in rivals:
        with (
            tempfile.TemporaryDirectory() as out,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            job = pool.submit(run, rival, model, score_thr, ortho.path, Path(out))
            if error := job.exception():
                print(f"  {rival:<22}failed: {error!r:.200}", flush=True)
                continue
            seconds, cpu_seconds, peak, classes, tiling = job.result()
            found = read_layer(Path(out, GEOPACKAGE), ortho.path, classes)
        records, results = (each[:MOST_SCORED] for each in ortho.by_frame(found))
        ap = evaluate(records, results, with_coco=False)["AP"] if records else np.nan
        ours = ours or seconds
        print(
            f"  {rival:<22}{seconds:6.1f} s {seconds / ours:5.2f}× ({cpu_seconds:.1f} s of CPU, "
            f"{megapixels / seconds:.1f} valid MP/s), peak {peak:.2f} GiB, {len(found):,} boxes, "
            f"AP {ap:.2f}",
            flush=True,
        )
        if ortho.kind == "full":
            print(f"  {on_seams(ortho, found, tiling)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", help="a tiled model of VisDrone's classes")
    add("split", type=Path, help="such as VisDrone2019-DET-val")
    add("folder", type=Path, help="where the orthophotos are built, and kept for the next run")
    add("kinds", nargs="+", choices=SIDES)
    add("--rivals", nargs="*", default=[OURS], help=f"{OURS}, {WITH_PICTURE} or peers")
    add("--side", type=int, help="in place of the kind's own")
    add("--score-thr", type=float, help="default: the model's own")
    args = parser.parse_args()
    for kind in args.kinds:
        ortho = Ortho(kind, args.side or SIDES[kind], args.split, args.folder)
        ortho.build()
        compare(ortho, args.rivals, args.model, args.score_thr)


if __name__ == "__main__":
    main()
