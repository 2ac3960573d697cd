"""Each command's whole time, start-up included, on a small input and a large one."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.formats.dataset import read_split
from mmdet_smallobj.inference.video import VideoWriter

FRAMES = 10


def write_4k_video(images: list[Path], path: Path) -> None:
    frames = [cv2.resize(read_image(image), (3840, 2160)) for image in images[:FRAMES]]
    writer = VideoWriter(path)
    for number, frame in enumerate(frames):
        writer.write(frame, number / 25)
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a trained aerial_n")
    parser.add_argument("data", type=Path, help="VisDrone, with its train and val splits")
    args = parser.parse_args()
    weights, data = args.checkpoint.resolve(), args.data.resolve()
    images = [record.image for record in read_split(data, "val")]
    commands = {
        "--help": ["--help"],
        "configs": ["configs"],
        "env": ["env"],
        "inspect": ["inspect", data],
        "test": ["test", "aerial_n", weights, "--data", data],
        "export": ["export", weights, "--out", "m.onnx"],
        "predict, checkpoint, one frame": ["predict", weights, images[0], "--out", "a"],
        "predict, export, one frame": ["predict", "m.onnx", images[0], "--out", "b"],
        "predict, export, folder": ["predict", "m.onnx", images[0].parent, "--out", "c"],
        f"predict, export, {FRAMES} frames of 4K": ["predict", "m.onnx", "4k.mp4", "--out", "d"],
        "score": ["score", data, "c"],
    }
    with tempfile.TemporaryDirectory() as folder:
        write_4k_video(images, Path(folder, "4k.mp4"))
        for name, words in commands.items():
            start, command = time.perf_counter(), [sys.executable, "-m", "mmdet_smallobj", *words]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            print(f"{name:<40}{time.perf_counter() - start:6.1f} s", flush=True)


if __name__ == "__main__":
    main()
