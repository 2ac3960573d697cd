"""Unique counts, HOTA and IDF1 of `predict --track`, and of Ultralytics' trackers.

All get the same detections, on clips made from labelled stills or from the demo's scenes. Classes
are not scored, and boxes in unlabelled regions are left out of HOTA and IDF1. "In stills" is what
the model finds without tracking: in the whole still, of the objects that come into view; or, in a
moving scene, the objects that it finds in at least half of their frames.
"""

import argparse
import contextlib
import io
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from clips import Shot, film, in_view, moving_scene, over_still
from peers.train_ultralytics import offline_ultralytics
from supervision import box_iou_batch
from tabulate import tabulate
from trackers import eval as metrics

from mmdet_smallobj import Detector
from mmdet_smallobj.core.boxes import to_xyxy
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.formats.dataset import read_split
from mmdet_smallobj.inference.folders import predict_to_folder
from mmdet_smallobj.inference.journal import Journal
from mmdet_smallobj.inference.video import read_video

PEERS = ("tracktrack", "botsort", "bytetrack")


def our_tracks(detector: Detector, clip: Path):
    """Each frame's detections, and its tracks as ids and boxes, from the command's own files."""
    out = clip.with_suffix("")
    with contextlib.redirect_stdout(io.StringIO()):
        predict_to_folder(detector, [clip], out, pictures=False, track=True)
    found = [entry.found for entry in Journal(out).load().entries(clip.stem)]
    lines = (out / f"tracks/{clip.stem}.txt").read_text().splitlines()
    rows = np.array([line.split(",") for line in lines], float).reshape(-1, 10)
    frames = (rows[rows[:, 0] == number + 1] for number in range(len(found)))
    return found, [(own[:, 1].astype(int), to_xyxy(own[:, 2:6])) for own in frames]


def peer_tracks(name: str, threshold: float, clip: Path, found):
    """With its shipped settings, but that every detection may start a track, as with us."""
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.track import TRACKER_MAP
    from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

    settings = YAML.load(ROOT / f"cfg/trackers/{name}.yaml")
    settings |= {"track_high_thresh": threshold, "new_track_thresh": threshold, "device": "cpu"}
    tracker = TRACKER_MAP[name](args=IterableSimpleNamespace(**settings))
    for (_, _, image), each in zip(read_video(clip), found, strict=True):
        boxes = Boxes(np.column_stack([each.boxes, each.scores, each.labels]), image.shape[:2])
        rows = np.reshape(tracker.update(boxes, image), (-1, 8))
        yield rows[:, 4].astype(int), rows[:, :4]


def seen(boxes: np.ndarray, shot: Shot):
    return in_view(boxes, shot.camera, shot.image.shape[1::-1])


def matches(shots: list[Shot], tracks, regions: np.ndarray):
    """For each frame: the true ids, the tracker's, and their IoUs."""
    for shot, (ids, boxes) in zip(shots, tracks, strict=True):
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 - shot.camera[:, 2]
        ground = np.linalg.solve(shot.camera[:, :2], centres.T).T[:, None]
        kept = ~((ground >= regions[:, :2]) & (ground <= regions[:, 2:])).all(2).any(1)
        true_ids, true_boxes = seen(shot.boxes, shot)
        iou = box_iou_batch(true_boxes, boxes[kept]).reshape(len(true_ids), kept.sum())
        yield true_ids, ids[kept], iou


def found_in_most_frames(shots: list[Shot], found) -> int:
    balance: Counter[int] = Counter()
    for shot, each in zip(shots, found, strict=True):
        ids, boxes = seen(shot.boxes, shot)
        iou = box_iou_batch(boxes, each.boxes).reshape(len(ids), len(each))
        for number, hit in zip(ids, iou.max(1, initial=0) >= 0.5, strict=True):
            balance[number] += 1 if hit else -1
    return sum(value >= 0 for value in balance.values())


def clips(args: argparse.Namespace, detector: Detector):
    """Each clip's shots, its unlabelled regions, and the model's boxes in its still."""
    rng = np.random.default_rng(0)
    if args.data is None:
        for _ in range(args.clips):
            yield list(moving_scene(rng, args.frames)), np.zeros((0, 4)), None
        return
    records = [record for record in read_split(args.data, "val") if record.size_wh[0] >= 1360]
    for place in (np.arange(args.clips) + 0.5) / args.clips:
        record = records[int(place * len(records))]
        still = read_image(record.image)
        shots = list(over_still(rng, still, record.boxes, args.frames))
        yield shots, record.regions, detector(still).boxes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", nargs="?", type=Path, help="VisDrone (default: the demo's scenes)")
    parser.add_argument("--clips", type=int, default=6)
    parser.add_argument("--frames", type=int, default=60)
    args = parser.parse_args()
    detector = Detector(args.model)
    description = detector.backend.description
    print(description.threshold_sentence())
    in_stills, counts, hota, identity = [], defaultdict(list), defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        offline_ultralytics(Path(folder))
        for number, (shots, regions, still_boxes) in enumerate(clips(args, detector)):
            clip = Path(folder, f"{number}.mp4")
            film(shots, clip)
            found, ours = our_tracks(detector, clip)
            if still_boxes is None:
                in_stills.append(found_in_most_frames(shots, found))
            else:
                in_stills.append(len({n for shot in shots for n in seen(still_boxes, shot)[0]}))
            lowest = min(description.thresholds.values)
            peers = {name: list(peer_tracks(name, lowest, clip, found)) for name in PEERS}
            for name, tracks in {"smallobj": ours, **peers}.items():
                counts[name].append(len({number for ids, _ in tracks for number in ids}))
                columns = list(map(list, zip(*matches(shots, tracks, regions), strict=True)))
                hota[name].append(metrics.compute_hota_metrics(*columns))
                identity[name].append(metrics.compute_identity_metrics(*columns))
    rows = [["In stills", in_stills, sum(in_stills)]]
    for name, own in counts.items():
        scores = metrics.aggregate_hota_metrics(hota[name])
        scores |= metrics.aggregate_identity_metrics(identity[name])
        rows.append([name, own, sum(own), 100 * scores["HOTA"], 100 * scores["IDF1"]])
    print(tabulate(rows, ["", "Each clip's count", "All", "HOTA", "IDF1"], floatfmt=".1f"))


if __name__ == "__main__":
    main()
