"""Layouts and shapes that are easily taken for something else."""

import json

import numpy as np
import pytest
from PIL import Image

from mmdet_smallobj import UserError
from mmdet_smallobj.api.inspect import inspect
from mmdet_smallobj.api.score import score
from mmdet_smallobj.formats.dataset import open_dataset, read_split
from mmdet_smallobj.outputs import OutputFolder
from tests.helpers import voc_xml

ROW, BOX = "0 0.375 0.375 0.25 0.25\n", [32, 24, 64, 48]
CAR = voc_xml([("car", *BOX, 0)])


def picture(path):
    Image.new("L", (128, 96), sum(path.name.encode()) % 256).save(path, "JPEG")


def build(root, files):
    """Each file's text by its path. None stands for a picture of 128×96."""
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        picture(path) if text is None else path.write_text(text, encoding="utf-8")
    return root


def pairs(*stems):
    """Pictures and their YOLO labels."""
    labels = {f"{stem.replace('images', 'labels')}.txt": ROW for stem in stems}
    return labels | {f"{stem}.jpg": None for stem in stems}


def yaml(text):
    return {"data.yaml": f"names: [car]\n{text}"}


def names(root, *splits):
    data = open_dataset(root)
    return ["".join(record.name for record in data.read(split)) for split in splits]


LISTS = {"obj.names": "car", "train.txt": "data/obj/a.jpg\ndata/obj/b.jpg", "test.txt": "obj/c.jpg"}
LISTS |= pairs("obj/a", "obj/b", "obj/c")
SETS = pairs("images/train/a", "../v2/images/train/b", "images/val/c")


@pytest.mark.parametrize(
    "files",
    [
        LISTS | {"obj.data": "classes = 1\ntrain = data/train.txt\nvalid = data/test.txt\n"},
        LISTS | {"val.txt": "obj/c.jpg"},
        LISTS | yaml("train: [obj/a.jpg, obj/b.jpg]\nval: obj/c.jpg"),
        pairs("data/t/images/a", "data/t/images/b", "data/v/images/c")
        | yaml("path: /old/project/data\ntrain: t/images\nval: v/images"),
        SETS | yaml("train: [/old/v1/images/train, /old/v2/images/train]\nval: images/val"),
        pairs("images/a", "images/b", "images/val/c") | yaml("train: images\nval: images/val"),
        pairs("t/images/a", "t/images/b", "v/images/c")
        | {"t/annotations/a.txt": "1,2,3,4,1,4,0,0", **yaml("train: t/images\nval: v/images")},
    ],
)
def test_yolo_splits_are_the_ones_that_the_files_name(tmp_path, files):
    root = build(tmp_path / "v1", files)
    root = root / "data.yaml" if "data.yaml" in files else root
    assert names(root, "train", "val") == ["ab", "c"]
    assert read_split(root, "train")[0].boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    "val", ["valid/images", "../valid/images", "other/images", "/a/val/images"]
)
def test_a_missing_validation_folder_is_not_replaced_by_the_training_images(tmp_path, val):
    build(tmp_path, pairs("images/a", "images/b") | yaml(f"train: images\nval: {val}"))
    with pytest.raises(UserError, match=f"names {val}, which is not there"):
        read_split(tmp_path, "val")


def test_the_training_images_under_another_spelling_do_not_validate(tmp_path):
    files = {"val.txt": "images/a.jpg\nimages/b.jpg", **yaml("train: images\nval: val.txt")}
    data = open_dataset(build(tmp_path, pairs("images/a", "images/b") | files))
    assert data.usual_splits()[:2] == ("train:kept", "train:held-out")
    with pytest.raises(UserError, match="no val split"):
        data.read("val")


def test_two_folders_do_not_collapse_into_one(tmp_path):
    entries = "train: [/old/v1/images/train, /old/v3/images/train]"
    with pytest.raises(UserError, match="/old/v3/images/train, and not all are there"):
        read_split(build(tmp_path / "v1", SETS | yaml(entries)), "train")


def test_a_phones_original_gives_way_to_its_jpeg(tmp_path):
    (record,) = read_split(build(tmp_path, {"a.JPG": None, "a.HEIC": "", "a.xml": CAR}), "all")
    assert record.image.name == "a.JPG"


def test_a_blank_line_among_the_names_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"obj\.names, line 2 is blank"):
        open_dataset(build(tmp_path, pairs("a") | {"obj.names": "car\n\nbus\n"}))


def voc_object(shape):
    return {"a.xml": f"<annotation><object><name>car</name>{shape}</object></annotation>"}


def cvat_shape(shape):
    return {"annotations.xml": f'<annotations><image name="a.jpg">{shape}</image></annotations>'}


def labelme_shapes(*shapes):
    return {"a.json": json.dumps({"shapes": [{"label": "car", **shape} for shape in shapes]})}


def coco_box(**annotation):
    content = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "x"}]}
    annotations = [{"image_id": 1, "category_id": 1, **annotation}]
    return {"a.json": json.dumps(content | {"annotations": annotations})}


SIDEWAYS = "<bndbox><xmin>36</xmin><ymin>20</ymin><xmax>60</xmax><ymax>52</ymax></bndbox>"
DIAMOND = [[32, 36], [48, 24], [64, 36], [48, 48]]


@pytest.mark.parametrize(
    "files",
    [
        coco_box(bbox=[36, 20, 24, 32], attributes={"rotation": 90.0}),
        voc_object(
            f"{SIDEWAYS}<attributes><attribute><name>rotation</name><value>270</value>"
            "</attribute></attributes>"
        ),
        voc_object(
            f"<robndbox><cx>48</cx><cy>36</cy><w>24</w><h>32</h><angle>{np.pi / 2}</angle>"
            "</robndbox>"
        ),
        voc_object(
            "<polygon><x1>32</x1><y1>24</y1><x2>64</x2><y2>30</y2><x3>40</x3><y3>48</y3></polygon>"
        ),
        cvat_shape('<box label="car" xtl="36" ytl="20" xbr="60" ybr="52" rotation="90"/>'),
        cvat_shape('<ellipse label="car" cx="48" cy="36" rx="12" ry="16" rotation="90"/>'),
        cvat_shape('<polygon label="car" points="32,24;64,30;40,48"/><tag label="day"/>'),
        cvat_shape('<mask label="car" rle="1" left="32" top="24" width="32" height="24"/>'),
        labelme_shapes({"points": DIAMOND}, {"points": [[1, 1]], "shape_type": "point"}),
        labelme_shapes(*({"points": part, "group_id": 1} for part in (DIAMOND[:3], DIAMOND[1:]))),
        {"labelTxt/a.txt": "32 36 48 24 64 36 48 48 ship 0", "labels/a.txt": ROW},
    ],
)
def test_a_turned_box_or_an_outline_becomes_the_box_around_it(tmp_path, files):
    image = "images/a.jpg" if "labelTxt/a.txt" in files else "a.jpg"
    data = open_dataset(build(tmp_path, {image: None, **files}))
    assert data.read("all")[0].boxes.tolist() == [BOX]
    assert any("the boxes around them: 1" in note for note in data.findings.take())


def test_a_box_turned_by_30_degrees_and_a_circle(tmp_path):
    turn = np.array([[np.sqrt(3), 1], [-1, np.sqrt(3)]]) / 2
    corners = [[-16, -12], [16, -12], [16, 12], [-16, 12]] @ turn + [48, 36]
    build(tmp_path / "a", coco_box(bbox=[32, 24, 32, 24], attributes={"rotation": 30}))
    expected = [*corners.min(0), *corners.max(0)]
    assert read_split(tmp_path / "a", "all")[0].boxes[0] == pytest.approx(expected)
    build(tmp_path / "b", labelme_shapes({"points": [[20, 30], [23, 34]], "shape_type": "circle"}))
    assert read_split(tmp_path / "b", "all")[0].boxes.tolist() == [[15, 25, 25, 35]]


@pytest.mark.parametrize(
    "files, message",
    [
        (cvat_shape('<box label="car" xtl="1"/>'), "shape 1 of a.jpg: it lacks 'ytl'"),
        ({"a.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        (labelme_shapes({"points": [1, 2]}), "entry 1 of the shapes: its points"),
        ({"a.txt": "1 1 2 1 2 2 1 2 car\n1 1 2 2 car"}, "line 2: expected `x1"),
        ({"a.csv": "image,xmin,ymin,xmax,ymax\n"}, "line 1: the header has no label"),
        ({"a.csv": "image,xmin,ymin,xmax,ymax,label\na.jpg,1,5,2,3,4,x"}, "line 2: the row has 7"),
        ({"a.csv": "image,xmin,ymin,xmax,ymax,label\na.jpg,.1,.2,.3,.4,x"}, "Give pixels"),
        ({"train/images/a.jpg": None, "train/notes/a.txt": "(1,2),(3,4),1"}, "known layout"),
        ({"val/images/a.jpg": None, "val/a.json": ""}, "known layout"),
        ({"a.json": "// exported\n" + coco_box()["a.json"]}, "line 1: not valid JSON"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read_split(build(tmp_path, files), "all")


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,128,96,car,32,24,64,48",
        'Plot 7\n\nImage Path;X min;Y min;X max;Y max;Label;\n"a.jpg";32,0;24;64;48; car;\n;;;;;;',
        ",image,xmin,ymin,xmax,ymax,label,width,height\n0,C:\\x\\a.jpg,32,24,64,48,car,32,24",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    data = open_dataset(build(tmp_path, {"a.jpg": None, "boxes.csv": text}))
    assert data.layout.classes == ("car",) and data.read("all")[0].boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    "folder, database, label, first_corner",
    [
        ("mine", "", "car", [32, 24]),
        ("mine", "The VOC2007 Database", "car", [31, 23]),
        ("VOC2007", "The VOC2007 Database", "car", [31, 23]),
        ("VOC2007", "The VOC2007 Database", "ship", [32, 24]),
        ("VOC2007", "Unknown", "car", [32, 24]),
    ],
)
def test_only_pascal_counts_from_1(tmp_path, folder, database, label, first_corner):
    source = f"<source><database>{database}</database></source><object>"
    text = CAR.replace("<object>", source).replace("car", label)
    files = {"JPEGImages/a.jpg": None, "Annotations/a.xml": text, "ImageSets/Main/val.txt": "a"}
    (record,) = read_split(build(tmp_path / folder, files), "val")
    assert record.boxes.tolist() == [[*first_corner, 64, 48]]


def test_one_class_typed_in_two_ways_is_one(tmp_path):
    shapes = ({"label": name, "points": DIAMOND} for name in ("Car", "car", "car", "a", "A"))
    data = open_dataset(build(tmp_path, labelme_shapes(*shapes)))
    assert data.layout.classes == ("A", "a", "car")
    assert data.read("all", ["CAR", "a"])[0].labels.tolist() == [0, 0, 0, 1]
    assert any("'Car', taken as 'car': 1" in note for note in data.findings.take())


def test_labels_in_a_folder_of_another_name_and_a_table_made_from_them(tmp_path):
    table = "image,xmin,ymin,xmax,ymax,label\n"
    build(tmp_path, {"images/a.jpg": None, "voc_labels/a.xml": CAR, "all.csv": table})
    data = open_dataset(tmp_path)
    assert data.read("all")[0].boxes.tolist() == [BOX]
    assert "--data-format csv" in data.findings.take()[0]


def predict_into(out, files):
    folder = OutputFolder(out)
    table = "image_path,xmin,ymin,xmax,ymax,label,score\n"
    others = {"counts.csv": "source,class,count\n", "detections.csv": table}
    for name, text in (files | others | {"detections.json": coco_box()["a.json"]}).items():
        with folder.writing(name) as path:
            picture(path) if text is None else path.write_text(text)


PREDICTED = {"pictures/a.jpg": None, "a.txt": ROW.strip() + " 0.9", "predicted.names": "car\n"}


@pytest.mark.parametrize("out", [".", "images", "images/found", "found"])
@pytest.mark.parametrize(
    "labels", [{"labels/a.txt": ROW}, {"labels/a.txt": ROW, **yaml("train: .")}, {"xml/a.xml": CAR}]
)
def test_predictions_inside_a_dataset_change_nothing(tmp_path, labels, out):
    build(tmp_path, {"images/a.jpg": None, "classes.txt": "car", **labels})
    predict_into(tmp_path / out, PREDICTED | {"a.txt": "0 .5 .5 .1 .1 .9"})
    data = open_dataset(tmp_path)
    (record,) = data.read("all")
    assert record.boxes.tolist() == [BOX] and not data.findings.take()


def test_predicted_labels_are_read_edited_or_not(tmp_path):
    build(tmp_path, {"images/a.jpg": None, "images/b.jpg": None})
    predict_into(tmp_path / "labels", PREDICTED | {"b.txt": ""})
    predict_into(tmp_path / "labels/earlier/1", PREDICTED | {"predicted.names": "boat"})
    build(tmp_path, {"labels/b.txt": ROW})
    assert [record.boxes.tolist() for record in read_split(tmp_path, "all")] == [[BOX], [BOX]]
    build(tmp_path, {"classes.txt": "bus\ncar"})
    with pytest.raises(UserError, match=r"'car' is class 0 in .*, but 1 in the dataset"):
        read_split(tmp_path, "all")


def test_ignored_classes_become_regions_and_leave_other_tools_numbers_alone(tmp_path):
    rows = "0 .125 .125 .25 .25\n" + ROW.replace("0", "1", 1)
    root = build(tmp_path / "d", {"a.jpg": None, "a.txt": rows, "classes.txt": "DontCare\ncar"})
    data = open_dataset(root, ignore_classes=["DontCare"])
    (record,) = data.read("all")
    assert data.layout.classes == ("car",) and record.labels.tolist() == [0]
    assert (record.boxes.tolist(), record.regions.tolist()) == ([BOX], [[0, 0, 32, 24]])
    build(tmp_path, {"found/a.txt": "1 0.375 0.375 0.25 0.25 0.9"})
    scores = score(root, tmp_path / "found", ignore_classes=["DontCare"])
    assert scores["classes"] == {"car": pytest.approx(100)}
    with pytest.raises(UserError, match=r"no class 'dontcare' to ignore.*Is it 'DontCare'"):
        open_dataset(root, ignore_classes=["dontcare"])


@pytest.mark.parametrize(
    "files, fault",
    [
        (coco_box(bbox=[1, 2, 3, 4]), "none of them is there"),
        ({"a.jpg": None, "a.xml": CAR}, "One image"),
        ({"val/a.jpg": None, "val/a.xml": CAR}, "no train split"),
        ({"p/a.jpg": None, "p/b.jpg": None, "q/a.xml": CAR}, "no objects to train on"),
    ],
)
def test_inspect_approves_only_what_training_accepts(tmp_path, files, fault):
    found = inspect(build(tmp_path / "data", files), out=tmp_path / "out")
    assert fault in found.faults[0] and found.command is None and fault in repr(found)


def test_inspect_and_score_replace_only_their_own_files(tmp_path):
    large = voc_xml([("car", 0, 0, 128, 96, 0)])
    root = build(tmp_path / "d", {"a.jpg": None, "a.xml": large, "b.jpg": None, "b.xml": large})
    results = build(tmp_path / "found", {"a.txt": "0 .5 .5 1 1 .9"})
    for _ in range(2):
        found = inspect(root, out=root)
        assert (found.images, found.objects) == ({"default": 2}, {"default": {"car": 2}})
    assert found.command.startswith("smallobj train aerial_n --data")
    with found.report.open("a") as page:
        page.write("my notes")
    with pytest.raises(UserError, match="not replaced"):
        inspect(root, out=root)
    with pytest.raises(UserError, match="not replaced"):
        score(root, results, report=found.report)
    assert found.report.read_text().endswith("my notes")
