"""Each benchmark runs at a token size, and prints its figures. No time is judged."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import mmdet_smallobj as so
from mmdet_smallobj.formats.dataset import read_split
from tests.helpers import REPO

pytestmark = pytest.mark.slow
NUMBER = r"\d+(\.\d+)?"
# A script's arguments, and what it must print. The names in braces are those of `Inputs`.
RUNS = {
    "big_photos": ("{sample} --photos 100 --batches 22", f"{NUMBER} s for 12 crops"),
    "commands": ("{aerial} {small}", rf"score +{NUMBER} s"),
    "counting": ("visdrone_n --choose-on {small} val --report-on {small} val", "car"),
    "deform_conv": ("--shapes 1", NUMBER),
    "large_images": (
        "visdrone_n {val} orthos photo --side 2000 --rivals smallobj supervision:1024:IOS",
        f"smallobj .* AP {NUMBER}\n +supervision.* AP {NUMBER}",
    ),
    "loading": ("{small}", rf"aerial_n's crops +{NUMBER}"),
    "manet_neck": ("--sizes 300", "with backward"),
    "model_sizes": ("yolov5s_visdrone", "7,046,599"),
    "picking": (
        "{small} --split val --seeds 0 --first 2 --first-steps 2 --images 2 --steps 2",
        f"mean +{NUMBER}",
    ),
    "pixel_forms": ("visdrone_n {val} --frames 1", f"AP {NUMBER}"),
    "precisions": ("{small} {export}", f"model.onnx .* {NUMBER}"),
    "prediction": ("{yolo} {val}", f"best.pth +{NUMBER} ms"),
    "reading": ("{small}", f"100 files: {NUMBER} s"),
    "recipe_accuracy": ("{small} {coco} --rows aerial_coco --minutes 0.3", f"AP {NUMBER}"),
    "runtimes": ("{export}", f"ONNX Runtime {NUMBER} ms"),
    "scoring": ("{val}", f"pycocotools in memory, COCO only: {NUMBER}"),
    "ssd_speed": ("{ssd} {voc} --pairs 1", "assignment and loss take"),
    "step_options": ("{small}", f"bfloat16 +{NUMBER}"),
    "tracking": ("visdrone_n {small} --clips 1 --frames 8", "HOTA"),
    "training_speed": ("{sample} --batch 1 --warm-up 1 --steps 2 --width 0.125", "as fast"),
    "video_speed": ("{sample} {export} --frames 4 --rounds 1 --peers", f"model.onnx +{NUMBER}"),
    "what_was_learnt": ("{paper} {photo}", f"neck.* {NUMBER}"),
}
PEERS = {"scoring": "hotcoco", "tracking": "ultralytics"}


class Inputs(dict):
    """Paths by name. Each is made when it is first asked for."""

    def __init__(self, data, folder):
        self.data, self.folder = data, folder
        self.update(sample=data / "VisDrone", voc=data / "VOCdevkit")
        self.update(coco=data / "weights/yolov5n_coco.pth")
        self.update(aerial=REPO / "mmdet_smallobj/weights/visdrone_n.pth")

    def __missing__(self, name):
        return self.setdefault(name, getattr(self, name)(self.folder / name))

    def small(self, root):
        for split, count in {"train": 6, "val": 4}.items():
            images = sorted(self["sample"].glob(f"*-{split}/images/*"))
            for image in images[:count]:
                for file in (image, image.parents[1] / f"annotations/{image.stem}.txt"):
                    target = root / file.relative_to(self["sample"])
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)
        return root

    def val(self, _):
        return self["small"] / "VisDrone2019-DET-val"

    def photo(self, _):
        return next(self["val"].glob("images/*"))

    def export(self, folder):
        so.export("visdrone_n", folder / "model.onnx")
        return folder / "model.onnx"

    def yolo(self, folder):
        options = {"width": 0.25, "epochs": 1, "load_from": self["coco"]}
        return so.train("yolov5s_visdrone", self["small"], work_dir=folder, **options).best

    def paper(self, folder):
        options = {"work_dir": folder, "width": 0.125, "epochs": 1}
        return so.train("yolov5s_rfpn_cem_csma_visdrone", self["small"], **options).best

    def ssd(self, folder):
        few = {f"{split}_dataloader.dataset.indices": 2 for split in ("train", "val")}
        few |= {"model.pretrained": None, "model.backbone.base_channels": 8}
        run = so.train("ssd300_r50_voc", self["voc"], work_dir=folder, epochs=1, cfg_options=few)
        return run.best


@pytest.fixture(scope="module")
def inputs(real_data, tmp_path_factory):
    return Inputs(real_data, tmp_path_factory.mktemp("inputs"))


def test_every_script_has_a_run():
    scripts = (REPO / "benchmarks").glob("*.py")
    commands = {path.stem for path in scripts if '"__main__"' in path.read_text("utf-8")}
    assert commands == {*RUNS, "hold_out", "nwpu"}


def run(name, *arguments, cwd=None):
    command = [sys.executable, REPO / f"benchmarks/{name}.py", *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def test_held_out_flights_are_apart_from_the_others(inputs, tmp_path):
    run("hold_out", inputs["sample"], tmp_path)
    train, val = ([r.name[:7] for r in read_split(tmp_path, s)] for s in ("train", "val"))
    assert val and len(train) + len(val) == 452 and not set(train) & set(val)


def test_each_fifth_image_of_nwpu_validates(inputs, tmp_path):
    for number in (4, 5):
        shutil.copyfile(inputs["photo"], tmp_path / f"00{number}.jpg")
        (tmp_path / f"00{number}.txt").write_text(f"(1,2),(30,{number}0),{number} \n")
    run("nwpu", tmp_path, tmp_path, tmp_path / "out")
    (record,) = read_split(tmp_path / "out", "val")
    assert record.boxes.tolist() == [[1, 2, 30, 50]]


@pytest.mark.parametrize("name", RUNS)
def test_a_benchmark_prints_its_figures(name, inputs, tmp_path):
    if name in PEERS and not find_spec(PEERS[name]):
        pytest.skip(f"{PEERS[name]} is not installed")
    arguments, expected = RUNS[name]
    printed = run(name, *(word.format_map(inputs) for word in arguments.split()), cwd=tmp_path)
    assert re.search(expected, printed), printed
