import json
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from mmdet_smallobj import UserError
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.evaluation import protocols
from mmdet_smallobj.formats import visdrone
from mmdet_smallobj.formats.dataset import open_dataset, read_split
from mmdet_smallobj.formats.layout import Findings
from mmdet_smallobj.formats.results import read_results
from mmdet_smallobj.formats.splits import role
from mmdet_smallobj.formats.survey import survey
from tests import exports

CLASSES = ("no", "007", "piéton <b>")  # YAML would make False and 7 of the first two


@pytest.fixture
def splits(tmp_path_factory):
    """Seeded boxes on images with awkward names. Both splits have an image called 1."""
    rng, found = np.random.default_rng(0), {}
    for split, names in {"train": ["1", "a.b c", "é", "empty"], "val": ["1", "z"]}.items():
        folder = tmp_path_factory.mktemp("source")
        for name, suffix in zip(names, [".JPG", ".jpeg", ".png", ".jpg"], strict=False):
            size, count = tuple(rng.integers(60, 200, 2).tolist()), 0 if name == "empty" else 6
            pixels = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8))
            pixels.resize(size).save(path := folder / f"{name}{suffix}")
            corners = rng.integers(0, 30, (count, 2))
            boxes = np.hstack([corners, corners + rng.integers(1, 30, (count, 2))]).astype(float)
            labels = np.arange(count) % 3
            found.setdefault(split, []).append(Record(name, path, size, boxes, labels, labels < 0))
    return found


def described(records, classes):
    return {
        r.name: (r.size_wh, r.boxes.tolist(), [classes[n] for n in r.labels], r.ignored.tolist())
        for r in records
    }


def as_windows_saves(root):
    for path in [
        p for p in root.rglob("*") if p.suffix in (".txt", ".yaml", ".json", ".xml", ".csv")
    ]:
        text = path.read_text(encoding="utf-8")
        text = text.replace(" 0.", "\t 0.") + "\n\n"
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\xff")
    for path in [p for p in root.rglob("é.png")]:
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name)))
        path.with_name("Thumbs.db").write_bytes(b"\xd0\xcf")


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("export", exports.OWN_DATA)
def test_every_tools_export_gives_the_same_records(tmp_path, splits, export, resaved):
    export(tmp_path / "unzipped", splits, CLASSES)
    if resaved:
        as_windows_saves(tmp_path)
    data = open_dataset(tmp_path)
    ordered = sorted(CLASSES) if export in exports.ALPHABETICAL else CLASSES
    assert (data.layout.classes, data.layout.protocol) == (tuple(ordered), "coco")
    assert data.usual_splits() == ("train", "val", "val") and len(data.layout.splits) == 2
    for split, records in splits.items():
        assert described(data.read(split, CLASSES), CLASSES) == described(records, CLASSES)
    assert [note for note in data.findings.take() if "test" not in note] == []


def test_real_images_give_the_same_records_and_scores_in_four_formats(real_data, tmp_path):
    original = read_split(real_data / "VisDrone", "val")[::6]
    shutil.unpack_archive(real_data / "reference_results.tar.xz", tmp_path)
    seen = []
    for export in (exports.visdrone, exports.ultralytics, exports.coco, exports.labelimg_voc):
        export(tmp_path / export.__name__, {"val": original}, visdrone.CLASSES)
        data = open_dataset(tmp_path / export.__name__)
        records, classes = data.read("val"), data.layout.classes
        assert described(records, classes) == described(original, visdrone.CLASSES)
        results = read_results(tmp_path / "visdrone_results", records, data.layout)
        scores = protocols.score(data.layout.protocol, records, results, classes)
        seen.append([scores.get("coco", scores)[key] for key in ("AP", "AP50", "AP_small")])
    assert seen[0][0] > 5 and np.ptp(seen, axis=0).max() < 1e-9


@pytest.fixture
def yolo(tmp_path, splits):
    exports.ultralytics(tmp_path, splits, CLASSES)
    return tmp_path


def test_an_empty_list_of_names_is_named(tmp_path, splits):
    exports.darknet(tmp_path, splits, [])
    with pytest.raises(UserError, match=r"obj\.names names no classes"):
        open_dataset(tmp_path)


def test_yolo_polygons_scores_and_missing_files(yolo, splits):
    (yolo / "labels/train/1.txt").write_text("1 .1 .2 .5 .1 .3 .9\n2.0 0.5 0.5 1.2 0.5 0.93\n")
    (yolo / "labels/train/empty.txt").rename(yolo / "labels/train/gone.txt")
    data = open_dataset(yolo)
    first, *_ = records = data.read("train")
    expected = np.array([[0.1, 0.1, 0.5, 0.9], [-0.1, 0.25, 1.1, 0.75]]) * (first.size_wh * 2)
    assert first.boxes == pytest.approx(expected) and first.labels.tolist() == [1, 2]
    assert len(records) == 4
    assert {what.partition(",")[0]: n for what, n in data.findings.counts.items()} == {
        "labels without an image": 1,
        "turned boxes and other shapes": 1,
        "images without a label file": 1,
    }


@pytest.mark.parametrize(
    "row",
    [
        *("3 .5 .5 .1 .1", "-1 .5 .5 .1 .1", "0.5 .5 .5 .1 .1", "car .5 .5 .1 .1", "0 .5 .5 .1"),
        *("0 50 50 10 10", "0 .5 .5 -.1 .1", "0 nan .5 .1 .1", "0 0,5 0,5 0,1 0,1"),
        *("0 .1 .1 .2 .2 .3 .3 .4", "0 .5 .5 .1 .1 1.57"),
    ],
)
def test_a_bad_yolo_row_is_named(yolo, row):
    (yolo / "labels/val/z.txt").write_text(f"0 .5 .5 .1 .1\n\n{row}\n")
    with pytest.raises(UserError, match=r"z\.txt, line 3"):
        read_split(yolo, "val")


@pytest.mark.parametrize(
    "text, message",
    [
        ("names: [a, b\ntrain: x", r"data\.yaml, line 2"),
        ("names: {1: a, 2: b}", "maps 0, 1, 2"),
        ("names: [a, a]", "twice"),
        ("names: [a]\nnc: 2", "`nc`"),
        ("names: [a, b, c]\ntrain: nowhere", "nowhere, which is not there"),
        ("names: [!!python/object/apply:os.mkdir [ran]]", "one line of text"),
    ],
)
def test_a_bad_yaml_is_named_and_runs_nothing(yolo, text, message, monkeypatch):
    monkeypatch.chdir(yolo)
    (yolo / "data.yaml").write_text(text + "\ndownload: mkdir ran")
    with pytest.raises(UserError, match=message):
        read_split(yolo, "train")
    assert not (yolo / "ran").exists()


def test_validating_on_the_training_images_is_replaced_by_a_held_out_part(yolo):
    (yolo / "data.yaml").write_text("names: [a, b, c]\ntrain: images/train\nval: images/train")
    data = open_dataset(yolo)
    train, val = ({record.name for record in data.read(s)} for s in data.usual_splits()[:2])
    assert train and val and not train & val and len(train | val) == 4


def test_roles():
    names = ["Train", "instances_val2017", "valid", "test-dev", "trainval", "interval", "latest"]
    assert list(map(role, names)) == ["train", "val", "val", "test", "train", None, None]


@pytest.fixture
def coco(tmp_path, splits):
    """Edits the validation file, and opens the dataset."""
    exports.coco(tmp_path, splits, CLASSES)
    path = tmp_path / "annotations/instances_val2017.json"

    def edited(change=lambda content: None):
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content))
        return open_dataset(tmp_path)

    return edited


def test_coco_crowds_polygons_strays_and_a_class_that_is_never_used(coco):
    def change(content):
        content["categories"].append({"id": "99", "name": "never"})
        content["annotations"][0]["iscrowd"] = 1
        content["annotations"][1] |= {"bbox": [], "segmentation": [[1, 2, 9, 3, 4, 8]]}
        content["annotations"][2]["image_id"] = "unlisted"

    coco()  # an edit is seen by a process that has read the file
    data = coco(change)
    record = data.read("val")[0]
    assert data.layout.classes == (*CLASSES, "never")
    assert record.ignored.tolist() == [True] + [False] * 4
    assert record.boxes[1].tolist() == [1, 2, 9, 8]
    assert list(data.findings.counts.values()) == [1, 1]


@pytest.mark.parametrize(
    "part, change, message",
    [
        ("annotations", {"bbox": [1, 2, 3]}, "entry 2 of the annotations: a bbox"),
        ("annotations", {"bbox": [1, 2, -3, 4]}, "entry 2 of the annotations: a bbox"),
        ("annotations", {"category_id": 77}, "entry 2 of the annotations: its category_id"),
        ("images", {"id": "i0"}, "entry 2 of the images: its id is taken"),
        ("images", {"width": 999}, "has labels for 999×"),
    ],
)
def test_a_bad_coco_entry_is_named(coco, part, change, message):
    with pytest.raises(UserError, match=f"val2017.json.*{message}"):
        coco(lambda content: content[part][1].update(change)).read("val")


@pytest.mark.parametrize("text", ['{"images": [\n{"id": 1,,', "\n", "\n// exported\n{}"])
def test_broken_json_is_named_with_its_line(coco, tmp_path, text):
    (tmp_path / "annotations/instances_val2017.json").write_text(text)
    with pytest.raises(UserError, match=r"val2017\.json, line 2"):
        open_dataset(tmp_path)


def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_split(coco, tmp_path):
    (tmp_path / "val2017/1.JPG").unlink()
    data = coco()
    assert [record.name for record in data.read("val")] == ["z"]
    assert "without an image" in data.findings.take()[0]


@pytest.mark.parametrize("upright", [True, False])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_stay_on_their_objects_under_exif_rotation(tmp_path, orientation, upright):
    pixels, exif = np.zeros((40, 100), np.uint8), Image.Exif()
    pixels[5:15, 60:90], exif[274] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    ys, xs = np.nonzero(read_image(tmp_path / "a.png")[..., 0])
    truth = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    size, box = ((40, 100), truth) if upright else ((100, 40), [60, 5, 90, 15])
    record = Record("a", tmp_path / "a.png", size, np.array([box], float), np.array([0]))
    (tmp_path / "a.json").write_text(json.dumps(exports.coco_content([record], ["x"])))
    assert read_split(tmp_path, "all")[0].boxes.tolist() == [truth]


def test_ambiguity_names_the_option_that_settles_it(yolo, splits):
    exports.coco(yolo / "coco", {"train_a": splits["train"], "train_b": splits["val"]}, CLASSES)
    with pytest.raises(UserError, match=r"coco \(.*\) and yolo \(.*--data-format"):
        open_dataset(yolo)
    data = open_dataset(yolo / "coco", "coco")
    with pytest.raises(UserError, match=r"train_a2017, train_b2017.*--train-split"):
        data.read("train")
    assert len(data.read("train_b2017")) == 2


def test_other_classes_go_by_name(yolo):
    data = open_dataset(yolo)
    assert data.read("val", ["007", "no"])[0].labels.tolist() == [1, 0, 1, 0]
    assert data.findings.take()[0].startswith("objects of other classes, left out: 4")
    with pytest.raises(UserError, match="Is it 'piéton <b>'"):
        data.read("val", ["no", "007", "pieton <b>"])


def test_images_of_one_name_in_two_folders_stay_apart(tmp_path, splits):
    exports.darknet(tmp_path, {"day1": splits["train"], "day2": splits["val"]}, CLASSES)
    names = [record.name for record in read_split(tmp_path, "all")]
    assert len(set(names)) == 6 and "obj_day2_data/1.JPG" in names


def test_what_is_past_the_limits_is_refused(yolo):
    with (yolo / "labels/val/z.txt").open("w") as file:
        file.truncate(65 * 2**20)
    with pytest.raises(UserError, match="limit of 64 MiB"):
        read_split(yolo, "val")
    header = b"BM" + b"".join(n.to_bytes(4, "little") for n in (54, 0, 54, 40, 10**5, 10**5))
    (yolo / "huge.bmp").write_bytes((header + b"\1\0\x18\0").ljust(99, b"\0"))
    with pytest.raises(UserError, match="limit of 1,073,741,824 pixels"):
        read_image(yolo / "huge.bmp")


def test_a_survey_goes_on_past_faults_and_finds_copies(yolo, splits):
    with Image.open(splits["train"][2].image) as image:
        image.resize((300, 200)).save(yolo / "images/val/copy.jpg")
    (yolo / "images/train/junk.jpg").write_text("not an image")
    cut = yolo / "images/train/1.JPG"
    cut.write_bytes(cut.read_bytes()[:-200])
    (yolo / "labels/val/z.txt").write_text("oops")
    found = survey(open_dataset(yolo, findings=Findings(tolerant=True)))
    assert len(found.faults) == 3
    assert all(any(n in fault for fault in found.faults) for n in ("junk", "1.JPG", "line 1"))
    (duplicate,) = found.duplicates
    assert "é.png" in duplicate and "copy.jpg" in duplicate


@pytest.mark.parametrize(
    "export, entry",
    [
        (exports.coco, {"image_id": "i1", "category_id": 5}),
        (exports.ultralytics, {"image_id": "z", "category_id": 2}),
        (exports.ultralytics, {"image_id": 9, "file_name": "/x/z.jpeg", "category_id": 2}),
        (exports.labelimg_voc, {"image_id": "z", "category_id": 3, "category_name": "007"}),
    ],
)
def test_other_tools_results_find_their_image_and_class(tmp_path, splits, export, entry):
    export(tmp_path / "data", splits, CLASSES)
    data, path = open_dataset(tmp_path / "data"), tmp_path / "found.json"
    path.write_text(json.dumps([entry | {"bbox": [1, 2, 3, 4], "score": 0.5}]))
    none, one = read_results(path, data.read("val"), data.layout)
    assert not len(none) and one.boxes.tolist() == [[1, 2, 4, 6]]
    assert data.layout.classes[one.labels[0]] == "007"
    path.write_text(json.dumps([{"image_id": 8, "category_id": 2, "bbox": [1] * 4, "score": 1}]))
    with pytest.raises(UserError, match="entry 1 of the detections: its image_id"):
        read_results(path, data.read("val"), data.layout)
