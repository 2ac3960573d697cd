import shutil

import numpy as np
import pytest
from PIL import Image

from mmdet_smallobj import UserError
from mmdet_smallobj.core.headers import image_size_wh
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.data.scenes import draw_scene
from mmdet_smallobj.formats import visdrone, voc
from mmdet_smallobj.formats.dataset import open_dataset, read_split
from mmdet_smallobj.formats.layout import Findings
from tests.helpers import voc_xml

ROWS = "10,20,30,40,1,4,0,0\n5,6,7,8,0,0,0,0\n1,2,3,4,0,11,0,0\n9,9,0,5,0,10,0,1\n"


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        ROWS.strip(),
        "\ufeff" + ROWS,
        ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        ROWS.replace("\n", ",\n"),
        ROWS.replace("\n", " \n\n,,,,,,,\n"),
        ROWS.replace(",", ", "),
        ROWS.replace(",", ".0,"),
        ROWS.replace("10,20", '"10","20"'),
    ],
)
def test_visdrone_labels_as_people_save_them(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    record = visdrone.read_labels(tmp_path / "a.txt")
    assert record.boxes.tolist() == [[10, 20, 40, 60], [9, 9, 9, 14]]
    assert (record.labels.tolist(), record.ignored.tolist()) == ([3, 9], [False, True])
    assert record.regions.tolist() == [[5, 6, 12, 14]]


@pytest.mark.parametrize(
    "row",
    [
        *("1,2,3,4,1,4,0", "1,2,3,4,1,4,0,0,7", "1,2,x,4,1,4,0,0", "1,2,,4,1,4,0,0"),
        *("1,2,nan,4,1,4,0,0", "1,2,-3,4,1,4,0,0", "1,2,3,4,1,12,0,0", "1,2,3,4,1,0.5,0,0"),
        *("3 0.5 0.5 0.1 0.1", "# note", ",1,2,3,4,1,4,0,0"),
    ],
)
def test_a_bad_visdrone_row_is_named(tmp_path, row):
    (tmp_path / "a.txt").write_text(f"1,2,3,4,1,4,0,0\n\n{row}\n")
    with pytest.raises(UserError, match=r"a\.txt, line 3"):
        visdrone.read_labels(tmp_path / "a.txt")


def test_visdrone_splits_nested_by_unzipping_and_with_litter(scenes, tmp_path):
    split = tmp_path / "VisDrone2019-DET-val/VisDrone2019-DET-val"
    shutil.copytree(scenes / split.name, split)
    (split / "images/._a.jpg").touch()
    (split / "images/Thumbs.db").touch()
    assert len(read_split(tmp_path, "val")) == len(read_split(split, "val")) == 7
    with pytest.raises(UserError, match=r"no train split \(found: val\)"):
        read_split(tmp_path, "train")


def test_one_split_is_not_both_trained_and_validated_on(scenes, devkit):
    with pytest.raises(UserError, match="no trainval split"):
        read_split(devkit / "VOC2007/ImageSets/Main/test.txt", "trainval")
    with pytest.raises(UserError, match="no train split"):
        read_split(scenes / "VisDrone2019-DET-val", "train")


@pytest.mark.parametrize("folder, lack", [("images", "no image"), ("annotations", "no label file")])
def test_an_unpaired_file_is_named(scenes, tmp_path, folder, lack):
    split = shutil.copytree(scenes / "VisDrone2019-DET-val", tmp_path / "val")
    next((split / folder).glob("*_00003.*")).unlink()
    with pytest.raises(UserError, match=rf"_00003\.\w+ has {lack}"):
        read_split(tmp_path, "val")


def test_formats_are_recognised(scenes, devkit, tmp_path):
    assert open_dataset(scenes).format == "visdrone"
    for root in (devkit, devkit / "VOC2007", devkit / "VOC2007/ImageSets/Main/test.txt"):
        assert open_dataset(root).layout.protocol == "voc"
    with pytest.raises(UserError, match="known layout"):
        open_dataset(tmp_path)


def test_voc_trains_on_every_year_and_tests_on_2007(devkit):
    def names(root, split):
        return "".join(record.name for record in read_split(root, split))

    assert (names(devkit, "trainval"), names(devkit, "test")) == ("abd", "c")
    assert names(devkit / "VOC2007", "trainval") == "ab"


def test_voc_parts_fractions_and_a_missing_difficult(tmp_path):
    (tmp_path / "a.xml").write_text(
        "<annotation><object><part><name>hand</name><difficult>1</difficult><bndbox><xmin>1</xmin>"
        "<ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part><name> Person </name><bndbox>"
        "<ymax>40</ymax><xmin>10.5</xmin><ymin>20</ymin><xmax>30</xmax></bndbox></object>"
        + voc_xml([("cat", 1, 1, 5, 5, 1)]).removeprefix("<annotation>")
    )
    record = voc.read_labels(tmp_path / "a.xml", None, voc.CLASSES, Findings(), from_one=True)
    assert record.boxes.tolist() == [[9.5, 19, 30, 40], [0, 0, 5, 5]]
    assert (record.labels.tolist(), record.ignored.tolist()) == ([14, 7], [False, True])


@pytest.mark.parametrize(
    "text, message",
    [
        (voc_xml([("cat", 1, 1, 5, 5, 0), ("kat", 1, 1, 5, 5, 0)]), "object 2: 'kat'"),
        (voc_xml([("cat", 9, 1, 5, 5, 0)]), "object 1: a box"),
        (voc_xml([("cat", "", 1, 5, 5, 0)]), "object 1: a box"),
        (voc_xml([("cat", 1, 1, 5, 5, "yes")]), "object 1: <difficult>"),
        ("<annotation>\n<object>", "line 2"),
    ],
)
def test_bad_voc_labels_are_named(tmp_path, text, message):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(UserError, match=rf"a\.xml.*{message}"):
        voc.read_labels(tmp_path / "a.xml", None, voc.CLASSES, Findings(), from_one=True)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_the_size_from_the_header_is_the_decoded_size(tmp_path, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"é{suffix}"
    exif[274] = orientation
    Image.new("RGB", (40, 30)).save(path, exif=exif)
    assert image_size_wh(path) == read_image(path).shape[1::-1]


def test_demo_scenes_hold_six_classes_of_about_12_pixels():
    rng = np.random.default_rng(0)
    rows = np.array([row for _ in range(40) for row in draw_scene(rng, 160)[1]])
    assert len(set(rows[:, 5])) == 6
    assert np.median(np.sqrt(rows[:, 2] * rows[:, 3])) == pytest.approx(12, abs=1)
