import csv
import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

from mmdet_smallobj import UserError
from mmdet_smallobj.cli import main
from mmdet_smallobj.data.scenes import write_split
from mmdet_smallobj.engine.config import find_config, read_config, resolve
from mmdet_smallobj.experiments.cost import size_of
from mmdet_smallobj.experiments.definition import read_definition, shipped_tables
from mmdet_smallobj.experiments.plan import Launch, images_used, plan
from mmdet_smallobj.experiments.results import learned_weights
from tests.helpers import REPO, TINY, as_options

TABLE = """
baseline = "plain"
rows = [
    { name = "plain", config = "yolov5s_visdrone", published = 1.5 },
    { name = "broken", config = "broken.py" },
    { name = "=mine", config = "mine.py" },
]
"""


@pytest.fixture
def table(tmp_path):
    for seed, split in enumerate(("train", "val")):
        write_split(tmp_path / "data" / split, 8, seed, size=96)
    base = '_base_ = "mmdet_smallobj::rfpn_csma/yolov5s_rfpn_visdrone.py"\n'
    (tmp_path / "mine.py").write_text(base)
    (tmp_path / "broken.py").write_text(base + 'model = dict(neck=dict(node="none"))')
    (tmp_path / "table.toml").write_text(TABLE)
    return tmp_path / "table.toml"


@pytest.mark.slow
def test_an_interrupted_table_finishes_without_repeating_work(table, tmp_path, capsys):
    work, settings = tmp_path / "work", TINY | {"epochs": 12}
    words = ["ablate", table, "--data", tmp_path / "data", "--work-dir", work, "--seeds", 1]
    words = [*map(str, words), *as_options(settings)]
    job = subprocess.Popen([sys.executable, "-m", "mmdet_smallobj", *words])
    while not any(work.glob("runs/mine-*/epoch_*.pth")):
        assert job.poll() is None
        time.sleep(0.02)
    job.send_signal(signal.SIGTERM)
    assert job.wait(60) == 143
    (finished,) = work.glob("runs/*/result.json")
    log = finished.with_name("console.log").read_text()

    assert main([*words, "--dry-run"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any("plain" in line and "finished" in line for line in lines)
    assert any("=mine" in line and "to resume" in line for line in lines)
    assert any("broken" in line and "unusable" in line for line in lines)

    assert main([*words, "--parallel", "2"]) == 2  # for the broken row
    assert "'separable' or 'c3'" in capsys.readouterr().out
    assert finished.with_name("console.log").read_text() == log
    resumed = "".join(log.read_text() for log in work.glob("runs/mine-*/*/*.log"))
    assert resumed.count("Epoch(train)  [1]") == resumed.count("Epoch(train) [12]") == 1

    with (work / "table_results.csv").open(encoding="utf-8-sig") as file:
        plain, broken, mine = csv.DictReader(file)
    score = json.loads(finished.with_name("metrics.json").read_text())["visdrone/AP"]
    assert (float(plain["visdrone/AP mean"]), plain["published (not ours)"]) == (score, "1.5")
    assert (broken["verdict"], mine["row"], mine["seeds"]) == ("1 failed", "'=mine", "1")
    resampled = json.loads(finished.read_text())["resampled"]
    assert resampled["groups"] == 8 and len(resampled["scores"]["visdrone/AP"]) == 200
    page = (work / "table_results.html").read_text()
    assert "out4, input 3" in page and page.count("data:image/jpeg") == 6


def test_a_run_is_reused_only_while_its_config_and_data_stay_the_same(table, tmp_path):
    def folder(data="data", launch=None, **settings):
        settings = {"data": str(tmp_path / data), **settings}
        return plan(read_definition(table), settings, 1, launch or Launch(), tmp_path)[0][-1].folder

    seen = [folder()]
    shutil.copytree(tmp_path / "data", tmp_path / "moved")
    assert folder("moved", Launch(parallel=2)) == seen[0]
    seen += [folder(epochs=3), folder(launch=Launch(processes=2))]
    for content in (b"a", b"b"):
        (tmp_path / "start.pth").write_bytes(content)
        seen.append(folder(load_from=str(tmp_path / "start.pth")))
    for pattern, addition in [
        ("data/val/annotations/*", b"1,1,5,5,1,1,0,0\n"),
        ("data/train/images/*", b"\0"),
        ("mine.py", b'model = dict(neck=dict(node="c3"))\n'),
    ]:
        with next(tmp_path.glob(pattern)).open("ab") as file:
            file.write(addition)
        seen.append(folder())
    assert len(set(seen)) == len(seen)


@pytest.mark.parametrize(
    "line, message", [("epochs = 3", "different numbers of samples"), ("crops = True", "25,600")]
)
def test_unequal_training_is_refused(table, tmp_path, line, message):
    with (tmp_path / "mine.py").open("a") as file:
        file.write(line)
    with pytest.raises(UserError, match=message):
        plan(read_definition(table), {"data": str(tmp_path / "data")}, 1, Launch(), tmp_path)


@pytest.mark.parametrize(
    "text, message",
    [
        ("rows = [\n{name}]", "line 2"),
        ('rows = [{name = "a"}]', "row 1 needs"),
        ('rows = [{name = "a", config = "b", ap = 1}]', "has `ap`"),
        ('baseline = "x"\nrows = [{name = "a", config = "b"}]', "'x' is not one of a"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(UserError, match=rf"a\.toml.*{message}"):
        read_definition(tmp_path / "a.toml")


def test_the_shipped_tables_cover_the_papers_configs():
    tables = [read_definition(path) for path in shipped_tables().values()]
    named = {find_config(row.config) for table in tables for row in table.rows}
    assert named == {*REPO.glob("configs/manet/*.py"), *REPO.glob("configs/rfpn_csma/*.py")}


def test_arithmetic_counts_deformable_convolution_and_attention():
    def gain(name, base):
        return (
            size_of(resolve(read_config(name)))["gflops"]
            - size_of(resolve(read_config(base)))["gflops"]
        )

    assert gain("yolov5s_cem_visdrone", "yolov5s_visdrone") == pytest.approx(0.77, abs=0.01)
    assert gain("manet300_r50_c_voc", "ssd300_r50_voc") == pytest.approx(2 * 7.2, abs=0.1)


@pytest.mark.parametrize("indices, used", [(None, "abcd"), (2, "ab"), (-3, "bcd"), ([3, 0], "da")])
def test_a_part_of_a_split_is_counted_as_such(indices, used):
    assert images_used({"indices": indices}, list("abcd")) == list(used)


def test_a_part_that_is_larger_than_its_split_is_refused():
    with pytest.raises(UserError, match="past the 4 images of the train split"):
        images_used({"indices": 5, "split": "train"}, list("abcd"))


def test_learned_weights():
    weights = {"neck.out4.0.weight": [3, -1, 1], "fusion.levels.1.heads.2.weight": [0.5]}
    found = learned_weights({key: torch.tensor(value) for key, value in weights.items()})
    assert list(found.values()) == pytest.approx([0.75, 0, 0.25, 0.5], abs=1e-4)


def test_stored_results_of_version_1_open(tmp_path, capsys):
    path = shutil.copy(REPO / "tests/stored/version1_results.json", tmp_path)
    assert main(["ablate", path]) == 0
    rows = json.loads((tmp_path / "version1_results.json").read_text())["rows"]
    scores = [run["metrics"]["visdrone/AP"] for run in rows[1]["runs"]]
    printed = capsys.readouterr().out
    assert f"{sum(scores) / len(scores):.2f} ±" in printed
    assert "the seeds, but not the choice of test images" in printed
    assert "Learned fusion weights" in (tmp_path / "version1_results.html").read_text()


def test_settings_that_follow_the_data_are_fixed_before_samples_are_counted(table, tmp_path):
    table.write_text('rows = [{ name = "recipe", config = "aerial_n" }]')
    (run,), _ = plan(
        read_definition(table), {"data": str(tmp_path / "data")}, 1, Launch(), tmp_path
    )
    assert "fit" not in run.cfg and run.samples != 8 * 16 * 50  # the recipe's, before it is fitted
    assert (
        run.samples == 8 * run.cfg.train_dataloader.sampler.repeats * run.cfg.train_cfg.max_epochs
    )
