import pytest
from PIL import Image

from mmdet_smallobj.errors import UserError
from mmdet_smallobj.formats.dataset import open_dataset
from mmdet_smallobj.formats.layout import Findings
from mmdet_smallobj.formats.repair import repair


def save(root, files):
    (root / "images").mkdir()
    for name in "abcd":
        Image.new("RGB", (40, 30)).save(root / f"images/{name}.png")
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


def points(records):
    return {record.name: record.boxes[:, :2].tolist() for record in records}


def test_one_file_an_image_with_lists_of_names(tmp_path):
    tables = {"csv/a.csv": "x,y\n0,29\n7,8\n", "csv/c.csv": "Y;X\n2,25;3\n", "csv/d.csv": "x,y\n"}
    lists = {"train.txt": "a\nb\n", "val.txt": "images/c.png\na\n", "test.txt": "d\n"}
    data = open_dataset(save(tmp_path, tables | lists | {"train_north.txt": "b\n"}))
    assert (data.layout.protocol, data.layout.classes) == ("points", ("object",))
    assert data.usual_splits()[:2] == ("train", "val")
    # Whole numbers count pixels. Any others are taken as they are.
    assert points(data.read("train")) == {"a": [[0.5, 29.5], [7.5, 8.5]], "b": []}
    assert points(data.read("val", ["tree"])) == {"c": [[3, 2.25]]}
    assert points(data.read("train_north")) == {"b": []} and data.read("train_north")[0].labelled
    assert [record.name for record in data.read("all")] == ["d", "a", "b", "c"]


def test_one_table_for_all_images(tmp_path):
    rows = "image_path,x,y,label,age\na.png,1.5,2,Tree,old\nb.png,,,,\na.png,9,9,bush,young\n"
    data = open_dataset(save(tmp_path, {"clicks.csv": rows}))
    assert data.layout.classes == ("Tree", "bush")
    assert points(data.read("all")) == {"a": [[1.5, 2], [9, 9]], "b": []}
    assert open_dataset(tmp_path, class_column="Age").layout.classes == ("old", "young")
    with pytest.raises(UserError, match="no kind column"):
        open_dataset(tmp_path, class_column="kind")


def test_repair_drops_only_repeated_points_and_those_outside(tmp_path):
    [record, *_] = open_dataset(save(tmp_path, {"csv/a.csv": "x,y\n1,1\n1,1\n5,5\n50,5\n"})).read(
        "all"
    )
    assert points([repair(record, Findings(), points=True)]) == {"a": [[1.5, 1.5], [5.5, 5.5]]}


def test_a_point_of_an_ignored_class_becomes_a_region_of_no_size(tmp_path):
    files = {"csv/a.csv": "x,y,class\n10,10,seal\n18,12,unsure\n", "csv/b.csv": ""}
    [record, *_] = open_dataset(save(tmp_path, files), ignore_classes=["unsure"]).read("all")
    assert repair(record, Findings(), points=True).regions.tolist() == [[18.5, 12.5, 18.5, 12.5]]


def test_a_bad_point_is_named(tmp_path):
    with pytest.raises(UserError, match=r"a\.csv, line 3: a point is two numbers"):
        open_dataset(save(tmp_path, {"csv/a.csv": "x,y\n1,1\n2,\n"}))
