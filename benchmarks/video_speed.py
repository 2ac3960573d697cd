"""A 1080p clip, file to tracks: ours beside an earlier release's and beside Ultralytics' `track`.

Each rival has a process of its own, and they take turns. Each tracks the clip once to warm up, so
imports and compiling are not counted. Nothing is drawn.

YOLO26n is built from its yaml, with random weights and our number of classes, and runs on whole
frames of 1920×1088. It finds nothing, so it pays for the camera's motion but, unlike us, for no
NMS, matching or tracks, and it writes no files. Its default tracker is used.
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

VIEW_WH = (1920, 1080)
PEER_SIZE = (1088, 1920)
PEER_FORMATS = ("openvino", "onnx", "torch")


def make_clip(data: Path, frames: int, path: Path) -> None:
    """A camera moves over four VisDrone stills side by side, whose objects keep their size."""
    import cv2
    import numpy as np
    from clips import Shot, camera_path, film

    from mmdet_smallobj.core.images import read_image
    from mmdet_smallobj.formats.dataset import read_split

    records = [record for record in read_split(data, "val") if record.size_wh == (1360, 765)]
    a, b, c, d = (read_image(record.image) for record in records[:: len(records) // 4][:4])
    ground = np.vstack([np.hstack([a, b]), np.hstack([c, d])])
    cameras = camera_path(np.random.default_rng(0), frames, ground.shape[1::-1], VIEW_WH)
    film([Shot(cv2.warpAffine(ground, each, VIEW_WH), each, None) for each in cameras], path)


def our_job(clip: Path, model: str) -> Callable[[], object]:
    from mmdet_smallobj import Detector
    from mmdet_smallobj.inference.folders import predict_to_folder
    from mmdet_smallobj.memory import reuse_freed_memory

    reuse_freed_memory()  # as the command does
    detector = Detector(model, device="cpu")

    def job() -> None:
        with tempfile.TemporaryDirectory() as out:
            predict_to_folder(detector, [clip], Path(out), pictures=False, track=True)

    return job


def peer_job(clip: Path, runtime: str, classes: int) -> Callable[[], object]:
    from peers.train_ultralytics import offline_ultralytics

    from mmdet_smallobj.inference import runtimes

    os.chdir(clip.parent)
    ultralytics = offline_ultralytics(clip.parent)
    layers = Path(ultralytics.__path__[0], "cfg/models/26/yolo26.yaml").read_text("utf-8")
    own = clip.with_name("yolo26n.yaml")
    own.write_text(layers.replace("nc: 80", f"nc: {classes}"), "utf-8")
    model = ultralytics.YOLO(own)
    if runtime != "torch":
        runtimes.onnxruntime(), runtimes.openvino()  # without their telemetry
        file = model.export(format="onnx", imgsz=PEER_SIZE, simplify=False, nms=False)
        model = ultralytics.YOLO(as_openvino(Path(file)) if runtime == "openvino" else file)

    def job() -> None:
        for _ in model.track(clip, imgsz=PEER_SIZE, stream=True, device="cpu", verbose=False):
            pass

    return job


def as_openvino(file: Path) -> Path:
    """By way of ONNX, since Ultralytics' own way needs OpenVINO's converter, which calls home."""
    import onnx

    from mmdet_smallobj.inference import runtimes

    openvino, folder = runtimes.openvino(), file.with_name(f"{file.stem}_openvino_model")
    openvino.save_model(openvino.Core().read_model(file), folder / f"{file.stem}.xml", False)
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    (folder / "metadata.yaml").write_text(json.dumps(metadata))
    return folder


def serve(settings: dict) -> None:
    """Run the job for each line that comes in, and answer with its seconds and CPU seconds."""
    answers, clip = os.fdopen(os.dup(1), "w"), Path(settings.pop("clip"))
    os.dup2(2, 1)
    job = peer_job(clip, **settings) if "runtime" in settings else our_job(clip, **settings)
    for _ in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            job()
        print(time.perf_counter() - wall, time.process_time() - cpu, file=answers, flush=True)


class Rival:
    def __init__(self, clip: Path, code: Path | None = None, **settings: object) -> None:
        """`code` is a folder with another release's package."""
        paths = filter(None, [code and str(code.resolve()), os.environ.get("PYTHONPATH")])
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--serve", json.dumps({"clip": str(clip), **settings})],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "SMALLOBJ_CACHE": "off"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.run()

    def run(self) -> tuple[float, float]:
        print(file=self.process.stdin, flush=True)
        wall, cpu = map(float, self.process.stdout.readline().split())
        return wall, cpu


def rivals_in(args: argparse.Namespace, clip: Path) -> dict[str, Rival]:
    from mmdet_smallobj import Detector

    rivals = {Path(model).name: Rival(clip, model=model) for model in args.models}
    if args.earlier:
        code, export = args.earlier
        rivals["The earlier release"] = Rival(clip, Path(code), model=export)
    classes = len(Detector(args.models[0]).classes)
    for runtime in args.peers:
        rivals[f"YOLO26n, {runtime}"] = Rival(clip, runtime=runtime, classes=classes)
    return rivals


def main() -> None:
    from tabulate import tabulate

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="VisDrone")
    parser.add_argument("models", nargs="+", help="an export with a zoom of 1, then any others")
    parser.add_argument("--earlier", nargs=2, metavar=("CHECKOUT", "EXPORT"))
    parser.add_argument("--peers", nargs="*", choices=PEER_FORMATS, default=PEER_FORMATS)
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder, "clip.mp4")
        make_clip(args.data, args.frames, clip)
        rivals = rivals_in(args, clip)
        rounds = [[rival.run() for rival in rivals.values()] for _ in range(args.rounds)]
        for rival in rivals.values():
            rival.process.communicate()
    rows = []
    for name, runs in zip(rivals, zip(*rounds, strict=True), strict=True):
        ms = [1000 * statistics.median(each) / args.frames for each in zip(*runs, strict=True)]
        rows.append([name, *ms, ms[0] / (rows[0][1] if rows else ms[0])])
    print(tabulate(rows, ["", "ms a frame", "CPU ms", "× the first's time"], floatfmt=".2f"))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(json.loads(sys.argv[2]))
    else:
        main()
