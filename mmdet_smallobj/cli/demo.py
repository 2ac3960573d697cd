"""Train and score a small detector on synthetic aerial scenes. Needs no download."""

import argparse
import itertools
import time
from pathlib import Path

from ..api.train import seconds_in
from ..errors import UserError

_SCENES = {"train": 1500, "val": 20, "test-dev": 100}
_FAREWELL = """
On {scenes} unseen scenes, by the VisDrone protocol: AP50 {ap50:.1f}, AP {ap:.1f}.
The scenes are synthetic, so these scores say nothing about real drone imagery.
Pictures: {folder}/predictions/pictures

Next, on real data (VisDrone2019-DET, unzipped into one folder):
  smallobj train yolov5s_rfpn_cem_csma_visdrone --data path/to/VisDrone
  smallobj predict work_dirs/yolov5s_rfpn_cem_csma_visdrone/best.pth my_photos --out found"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", type=Path, help="a new folder (default: work_dirs/demo)")
    parser.add_argument("--time", default="2m", help="up to the end of training: 2m")


def run(args: argparse.Namespace) -> None:
    started, time_limit = time.time(), seconds_in(args.time)
    numbered = (Path(f"work_dirs/demo{n if n > 1 else ''}") for n in itertools.count(1))
    folder = args.work_dir or next(path for path in numbered if not path.exists())
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Choose another --work-dir.")

    from .. import Detector
    from ..data.scenes import write_split
    from ..engine import jobs
    from ..engine.config import read_config
    from ..inference.folders import predict_to_folder

    print(f"Drawing synthetic scenes into {folder}/scenes, then training on them.", flush=True)
    for seed, (split, count) in enumerate(_SCENES.items()):
        write_split(folder / "scenes" / split, count, seed)
    cfg = read_config("demo", {"data": str(folder / "scenes"), "work_dir": str(folder)})
    jobs.train(cfg, time_limit=time_limit, started=started)

    cfg.load_from = str(folder / "best.pth")
    scores = jobs.test(cfg, split="test-dev")
    samples = sorted((folder / "scenes/test-dev/images").iterdir())[:12]
    predict_to_folder(Detector(cfg.load_from), samples, folder / "predictions")
    ap50, ap = scores["visdrone/AP50"], scores["visdrone/AP"]
    print(_FAREWELL.format(scenes=_SCENES["test-dev"], ap50=ap50, ap=ap, folder=folder))
