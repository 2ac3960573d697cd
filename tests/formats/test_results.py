import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

from mmdet_smallobj import UserError
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.formats import visdrone, voc
from mmdet_smallobj.formats.layout import Findings, Layout
from mmdet_smallobj.formats.results import read_results
from mmdet_smallobj.formats.table import RESULT_FORMATS, Result, default_format, result_text
from tests.helpers import random_scenes

FOUND = Detections(np.array([[10, 20, 30, 60.0]]), np.array([0.5]), np.array([1]))
ONE = Result("a", Path("a.jpg"), (100, 200), FOUND)
IMAGE = Record("a", None, (100, 200), FOUND.boxes, FOUND.labels, np.array([False]))


def files(name, results, classes, ids=None):
    texts = {}
    for file, text in result_text(name, results, classes, ids):
        assert file not in texts or file == [*texts][-1], "a file's pieces come together"
        texts[file] = texts.get(file, "") + text
    return texts


def save(folder, *arguments):
    for file, text in files(*arguments).items():
        (folder / file).write_text(text, encoding="utf-8")


def test_each_format_on_one_box():
    classes = ["x", "../y"]
    assert files("yolo", [ONE], classes) == {
        "predicted.names": "x\n../y\n",
        "a.txt": "1 0.200000 0.200000 0.200000 0.200000 0.500000\n",
    }
    assert files("voc", [ONE], classes) == {
        "comp4_det_test_x.txt": "",
        "comp4_det_test_..%2Fy.txt": "a 0.500000 10.00 20.00 30.00 60.00\n",
    }
    pascal = files("voc", [ONE], voc.CLASSES)["comp4_det_test_bicycle.txt"]
    assert pascal == "a 0.500000 11.00 21.00 30.00 60.00\n"
    (row,) = json.loads(files("coco", [ONE], classes)["detections.json"])["annotations"]
    assert (row["bbox"], row["category_id"], row["image_id"]) == ([10, 20, 20, 40], 2, 1)


def test_visdrones_categories_go_by_name():
    assert files("visdrone", [ONE], ["van", "Car"]) == {
        "a.txt": "10.00,20.00,20.00,40.00,0.500000,4,-1,-1\n"
    }
    assert default_format(visdrone.CLASSES[::-1]) == "visdrone"
    with pytest.raises(UserError, match="no category for the class 'boat'"):
        result_text("visdrone", [], ["car", "boat"])


@pytest.mark.parametrize("name", RESULT_FORMATS)
def test_results_read_back_whatever_the_names_and_the_order_of_classes(tmp_path, name):
    records, found = random_scenes(0)
    names = ["my photo", "caf\udce9", "=1+1", "a,b", "007", "é"]
    records = [replace(r, name=n, size_wh=(300, 280)) for r, n in zip(records, names, strict=True)]
    pairs = zip(names, found, strict=True)
    results = [Result(n, Path(f"in/{n}.jpg"), (300, 280), rows) for n, rows in pairs]
    save(tmp_path, name, results, ["van", "Car", "bus"])
    read = read_results(tmp_path, records, Layout(("bus", "car", "van"), {}))
    for wrote, back in zip(found, read, strict=True):
        wrote, back = wrote.best_first(), back.best_first()
        assert back.boxes == pytest.approx(wrote.boxes)
        assert back.scores == pytest.approx(wrote.scores, abs=1e-6)
        assert back.labels.tolist() == (2 - wrote.labels).tolist()


@pytest.mark.parametrize("name", ["visdrone", "voc", "yolo"])
def test_a_missing_result_file_is_named(tmp_path, name):
    save(tmp_path, name, [ONE, ONE._replace(name="van")], ["van", "car"])
    next(tmp_path.glob("*van.txt")).unlink()
    with pytest.raises(UserError, match="needs an empty file"):
        read_results(tmp_path, [IMAGE, replace(IMAGE, name="van")], Layout(("van", "car"), {}))


@pytest.mark.parametrize("name", RESULT_FORMATS)
def test_writing_holds_one_image_at_a_time(name):
    class Many:
        def __iter__(self):
            return (ONE._replace(name=f"{i:0500}x", image=Path("x" * 500)) for i in range(600))

    tracemalloc.start()
    pieces = sum(1 for _ in result_text(name, Many(), ["van", "car"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pieces >= 600 and peak < 250_000


def test_pycocotools_loads_our_results(tmp_path):
    truth = COCO()
    truth.dataset = {"images": [{"id": 42}], "categories": [{"id": 3}, {"id": 7}]}
    truth.createIndex()
    for result in (ONE._replace(id=42), ONE._replace(name="000042")):
        save(tmp_path, "coco", [result], ["x", "y"], [3, 7])
        (row,) = truth.loadRes(str(tmp_path / "detections.bbox.json")).anns.values()
        assert (row["image_id"], row["category_id"], row["bbox"]) == (42, 7, [10, 20, 20, 40])


def test_results_of_two_runs_in_one_folder_are_not_chosen_between(tmp_path):
    layout = Layout(("van", "car"), {})
    save(tmp_path, "coco", [ONE._replace(found=FOUND[:0])], layout.classes)
    save(tmp_path, "visdrone", [ONE], layout.classes)
    with pytest.raises(UserError, match=r"visdrone \(a.txt\) and coco .*--format"):
        read_results(tmp_path, [IMAGE], layout)
    assert len(read_results(tmp_path, [IMAGE], layout, file_format="visdrone")[0]) == 1


def test_a_class_that_the_dataset_lacks_is_counted(tmp_path):
    save(tmp_path, "coco", [ONE], ["van", "boat"])
    findings = Findings()
    (found,) = read_results(tmp_path, [IMAGE], Layout(("van", "car"), {}), findings)
    assert found.labels.tolist() == [-1] and "'boat'" in findings.take()[0]
    with pytest.raises(UserError, match="none of the dataset's classes"):
        read_results(tmp_path, [IMAGE], Layout(("cat",), {}))


@pytest.mark.parametrize("number", [1, 2])
def test_category_ids_that_could_count_from_0_or_1_follow_the_labels(tmp_path, number):
    row = {"image_id": "a", "category_id": number, "bbox": [10, 20, 20, 40], "score": 1}
    (path := tmp_path / "found.json").write_text(json.dumps([row]))
    record, layout = replace(IMAGE, id=5), Layout(("x", "y", "z"), {})
    assert read_results(path, [record], layout)[0].labels.tolist() == [1]


def test_an_image_that_is_not_listed_has_no_detections_unless_the_split_is_another(tmp_path):
    records, layout = [IMAGE, replace(IMAGE, name="b")], Layout(("x", "y"), {})
    content = json.loads(files("coco", [ONE], layout.classes)["detections.json"])
    another_tools, path = content | {"info": {}}, tmp_path / "found.json"
    path.write_text(json.dumps(another_tools))
    assert [len(found) for found in read_results(path, records, layout)] == [1, 0]
    lists_empty_ones = another_tools | {"annotations": []}
    for wrong in (content, lists_empty_ones):
        path.write_text(json.dumps(wrong))
        with pytest.raises(UserError, match="another split"):
            read_results(path, records, layout)


@pytest.mark.parametrize("written", ["caf%C3%A9", "café", "cafe\u0301", "CAFÉ"])
def test_a_class_of_voc_results_is_found_however_its_file_spells_an_accent(tmp_path, written):
    (tmp_path / "det_x.txt").touch()
    (tmp_path / f"det_{written}.txt").write_text("a 0.5 10 20 30 60\n")
    (found,) = read_results(tmp_path, [IMAGE], Layout(("x", "café"), {}))
    assert (found.labels.tolist(), found.boxes.tolist()) == ([1], [[10, 20, 30, 60]])
