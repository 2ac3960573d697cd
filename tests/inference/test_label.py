import argparse
import errno
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
import rasterio
from PIL import Image
from pycocotools.coco import COCO

from mmdet_smallobj import UserError, inspect
from mmdet_smallobj.api.label import label
from mmdet_smallobj.cli import label as command
from mmdet_smallobj.core.headers import place_of
from mmdet_smallobj.formats.dataset import open_dataset
from mmdet_smallobj.inference.labelling.folder import opened
from tests.inference import spots, squares
from tests.inference.spots import save, scene, visible_files

FIRST, SECOND = [0, 16, 12, 28], [20, 16, 32, 28]
A, B = "photos/monday/a", "photos/tuesday/a"
EDITED = "1 0.5 0.5 0.25 0.25\n"


@pytest.fixture(autouse=True)
def in_a_folder_with_photos(monkeypatch, tmp_path):
    spots.spot_detector(monkeypatch)
    monkeypatch.chdir(tmp_path)
    save(Path(f"{A}.png"), scene(0, 2))
    save(Path(f"{B}.png"), scene(1))


def objects():
    """What training reads, by each image's path."""
    data = open_dataset("set")
    return {
        record.image.relative_to("set/images").with_suffix("").as_posix(): sorted(
            (data.layout.classes[label], box)
            for label, box in zip(record.labels, record.boxes.tolist(), strict=True)
        )
        for record in data.read("train")
    }


def labels_of(name):
    return Path(f"set/labels/{name}.txt")


def cvat_import():
    with zipfile.ZipFile("set/import/cvat.zip") as archive:
        return json.loads(archive.read("annotations/instances_default.json"))


def cvat_export(content):
    with zipfile.ZipFile("export.zip", "w") as archive:
        archive.writestr("annotations/instances_Train.json", json.dumps(content))
    return "export.zip"


def tasks():
    return json.loads(Path("set/import/label-studio.json").read_text())


def test_the_dataset_has_linked_images_in_their_folders_and_rows_without_scores():
    done = label("spots", "photos", out="set")
    assert (done.labelled, done.images, done.edited, done.failures) == (2, 2, 0, [])
    assert objects() == {A: [("bus", SECOND), ("car", FIRST)], B: [("van", FIRST)]}
    assert Path(f"set/images/{A}.png").samefile(f"{A}.png")
    row = list(map(float, labels_of(B).read_text().split()))
    assert row == pytest.approx([1, 6 / 128, 22 / 48, 12 / 128, 12 / 48], abs=1e-6)


def test_inspect_counts_unedited_labels_and_whole_flights_are_held_out():
    for place, flight in enumerate(["train station", "test site", "c", "d"]):
        for shot in range(2):
            path = Path(f"flights/{flight}/DCIM/images/DJI_000{shot}.png")
            save(path, scene(0, 0, shift=20 * place + 10 * shot))
    label("spots", sorted(Path("flights").glob("*/DCIM")), out="set")
    labels_of("c/DCIM/DJI_0000").write_text("0 0.5 0.5 0.25 0.25\n")
    found = inspect("set")
    assert (found.images, found.objects["train"]["car"], found.faults) == ({"train": 8}, 15, [])
    unedited, held_out = found.notes
    assert "nobody has edited yet: 7 " in unedited and "as whole folders: 2 " in held_out


def test_both_tools_get_boxes_on_the_upright_photo():
    tags = Image.Exif()
    tags[0x0112] = 6
    stored = Image.fromarray(np.rot90(scene(1, 1)[..., ::-1]))
    Path("turned").mkdir()
    stored.save("turned/a #1.jpg", exif=tags, quality=100, subsampling=0)
    stored.save("turned/b.png", exif=tags)
    pillow_heif.from_pillow(Image.fromarray(scene(1, 1))).save("turned/c.heic", quality=-1)
    label("spots", "turned", out="set")
    coco = COCO()
    coco.dataset = cvat_import()
    coco.createIndex()
    names = [image["file_name"] for image in coco.imgs.values()]
    assert names == [f"images/turned/{name}" for name in ("a #1.jpg", "b.png", "c.jpg")]
    assert {(image["width"], image["height"]) for image in coco.imgs.values()} == {(128, 48)}
    assert sorted(box["bbox"] for box in coco.imgToAnns[1]) == [[0, 16, 12, 12], [20, 16, 12, 12]]
    assert coco.cats[coco.anns[1]["category_id"]]["name"] == "van"
    with Image.open("set/images/turned/b.png") as image:
        assert image.size == (128, 48)
    assert tasks()[0]["data"]["image"] == "/data/local-files/?d=images/turned/a%20%231.jpg"
    value = tasks()[0]["predictions"][0]["result"][0]["value"]
    sides = [value[side] for side in ("y", "width", "height")]
    assert sides == pytest.approx([100 / 3, 9.375, 25]) and value["rectanglelabels"] == ["van"]


def test_a_new_model_refreshes_only_unedited_labels_and_the_same_model_none():
    label("spots", "photos", out="set")
    labels_of(B).write_text(EDITED)
    save(Path("photos/c.png"), scene(0))
    assert label("spots", "photos", out="set").labelled == 1
    done = label("spots", out="set", classes=["bus"])
    assert (done.labelled, done.edited, done.classes) == (2, 1, spots.CLASSES)
    assert objects()[A] == [("bus", SECOND)] and labels_of(B).read_text() == EDITED
    assert len(tasks()) == 2 and len(cvat_import()["images"]) == 3
    assert label("spots", out="set").labelled == 2


def test_classes_go_by_name_and_a_new_one_is_refused_once_anything_is_edited(monkeypatch):
    label("spots", "photos", out="set", classes=["bus"])
    assert label("spots", out="set").classes == spots.CLASSES
    labels_of(B).write_text(EDITED)
    monkeypatch.setattr(spots, "CLASSES", ("Bus", "van", "car"))
    label("reordered", out="set")
    assert objects() == {A: [("bus", FIRST), ("car", SECOND)], B: [("van", [48, 18, 80, 30])]}
    monkeypatch.setattr(spots, "CLASSES", ("boat", "van", "car"))
    before = visible_files(Path("set"))
    with pytest.raises(UserError, match=r"class 'boat'.*--classes van car"):
        label("other", "photos", out="set")
    assert visible_files(Path("set")) == before


def test_class_names_stay_text(monkeypatch):
    monkeypatch.setattr(spots, "CLASSES", ("no", 'a "<b>" & c: d', "é"))
    label("spots", "photos", out="set")
    labels = ElementTree.parse("set/import/label-studio.xml").iter("Label")
    assert tuple(each.get("value") for each in labels) == spots.CLASSES
    assert open_dataset("set").layout.classes == spots.CLASSES


def test_a_photo_is_known_wherever_it_is_and_a_namesake_is_another():
    label("spots", "photos", out="set")
    shutil.copytree("photos", "backup")
    assert label("spots", ["backup", "photos/monday", "."], out="set").labelled == 0
    Path(f"{A}.png").unlink()
    save(Path(f"{A}.png"), scene(1, 1))
    save(Path(f"{B}.png"), scene(0))  # through the link
    assert label("spots", "photos", out="set").labelled == 2
    assert objects() == {
        A: [("bus", SECOND), ("car", FIRST)],
        f"{A}-2": [("van", FIRST), ("van", SECOND)],
        B: [("car", FIRST)],
    }


def test_photos_are_copied_where_they_cannot_be_linked(monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    assert "photos copied" in str(label("spots", "photos", out="set"))
    assert label("spots", "photos", out="set").labelled == 0
    shutil.rmtree("photos")
    assert objects()[B] == [("van", FIRST)]


@pytest.mark.parametrize("changes_classes", [False, True])
def test_a_stop_at_any_write_misleads_no_reader_and_is_made_good(monkeypatch, changes_classes):
    right = {A: [("bus", SECOND), ("car", FIRST)], B: [("van", FIRST)]}
    writes_left = [-1]

    def counted(write):
        def stop_or_write(*paths):
            writes_left[0] -= 1
            if writes_left[0] == 0:
                raise KeyboardInterrupt
            return write(*paths)

        return stop_or_write

    for name in ("replace", "hardlink_to"):
        monkeypatch.setattr(Path, name, counted(getattr(Path, name)))
    for stop in range(1, 7):
        shutil.rmtree("set", ignore_errors=True)
        if changes_classes:
            label("spots", "photos", out="set", classes=["bus"])
        writes_left[0] = stop
        with pytest.raises(KeyboardInterrupt):
            label("spots", "photos", out="set")
        if Path("set/data.yaml").exists() and any(Path("set").rglob("*.png")):
            assert all(found == right[name] for name, found in objects().items())
        assert label("spots", "photos", out="set").edited == 0
        assert objects() == right


def test_cvat_corrections_replace_only_what_was_changed_there():
    label("spots", "photos", out="set")
    content = cvat_import()
    label("spots", out="set", classes=["car", "van"])  # while people are at work
    content["categories"].append({"id": 9, "name": "boat"})
    content["annotations"][-1].update(category_id=9, bbox=[1.25, 2, 30, 40])
    done = label(corrections=cvat_export(content), out="set")
    assert (done.corrected, done.edited) == (1, 1)
    assert objects() == {A: [("car", FIRST)], B: [("boat", [1.25, 2, 31.25, 42])]}
    shutil.copy("export.zip", "older.zip")
    content["annotations"].pop()
    assert label(corrections=cvat_export(content), out="set").corrected == 1
    assert label(corrections="older.zip", out="set").corrected == 0
    label("spots", out="set", classes=["van"])
    assert objects() == {A: [], B: []}


def test_an_export_leaves_a_label_that_was_edited_in_the_folder():
    label("spots", "photos", out="set")
    content = cvat_import() | {"annotations": []}
    labels_of(B).write_text(EDITED)
    done = label(corrections=cvat_export(content), out="set")
    assert done.corrected == 1 and "kept" in done.notes[0]
    assert labels_of(B).read_text() == EDITED


def test_label_studio_corrections_are_the_submitted_tasks():
    save(Path("photos/z.png"), scene(0))
    label("spots", "photos", out="set")
    right, turned, skipped = exported = tasks()
    for task in exported:
        task["annotations"] = [{"result": task["predictions"][0]["result"]}]
    turned["annotations"][0]["result"][0]["value"].update(x=50, width=12.5, rotation=90)
    skipped["annotations"] = [{"result": [], "was_cancelled": True}]
    Path("export.json").write_text(json.dumps([right, turned, skipped]))
    assert label(corrections="export.json", out="set").corrected == 2
    assert label("better", out="set").labelled == 1
    assert objects() == {
        A: [("bus", SECOND), ("car", FIRST)],
        B: [("van", [52, 16, 64, 32])],
        "photos/z": [("car", FIRST)],
    }


def test_mistakes_are_refused_by_name():
    label("spots", "photos", out="set")
    Path("broken.zip").write_text("PK")
    other = cvat_import() | {"images": [{"id": 1, "file_name": "x.jpg"}]}
    for options, message in [
        ({"model": "spots", "photos": "photos", "out": "photos/monday"}, "did not make it"),
        ({"model": "spots", "out": "new"}, "has not made"),
        ({"model": "spots", "photos": "photos", "out": "broken.zip"}, "is a file"),
        ({"out": "set"}, "Name a model"),
        ({"corrections": "broken.zip", "out": "set"}, "cannot be unpacked"),
        ({"corrections": "photos", "out": "set"}, "COCO 1.0"),
        ({"corrections": cvat_export(other), "out": "set"}, "none of the images"),
        ({"corrections": "set/import/label-studio.json", "out": "set"}, "no submitted"),
    ]:
        with pytest.raises(UserError, match=message):
            label(**options)
    with opened(Path("set")), pytest.raises(UserError, match="Another `label`"):
        label("spots", out="set")


def test_zoom_and_bands_reach_the_model_and_other_ones_label_again(monkeypatch):
    squares.square_detector(monkeypatch)
    tiny, large = [10, 10, 13, 13], [40, 20, 60, 40]
    Path("maps").mkdir()
    squares.save_raster("maps/a.tif", squares.ground((128, 64), [tiny, large], 4, 3), **squares.UTM)
    for options, count in [
        ({}, 0),
        ({"bands": [4, 1, 2]}, 1),
        ({"bands": [4, 1, 2], "zoom": 2}, 2),
    ]:
        assert label("squares", "maps", out="set", **options).labelled == 1
        assert len(objects()["maps/a"]) == count
    assert objects()["maps/a"] == [("car", tiny), ("car", large)]


def test_an_image_stays_on_the_map_where_its_world_file_puts_it():
    label("spots", "photos", out="set")
    Path(f"{A}.png").unlink()
    save(Path(f"{A}.png"), scene(1, 1))
    Path(f"{A}.PGW").write_text("0.5\n0\n0\n-0.5\n100.25\n199.75\n")
    Path(f"{A}.png.aux.xml").write_text("<PAMDataset><SRS>EPSG:32633</SRS></PAMDataset>")
    label("spots", "photos", out="set")
    place = place_of(Path(f"set/images/{A}-2.png"))
    assert place.transform == (0.5, 0, 100, 0, -0.5, 200) and "33N" in place.crs
    assert place_of(Path(f"set/images/{A}.png")) is None and len(objects()) == 3


def test_a_model_of_points_is_refused(monkeypatch):
    squares.square_detector(monkeypatch, replace(squares.TILING, point_size=12))
    with pytest.raises(UserError, match="finds points"):
        label("squares", "photos", out="set")
    assert not Path("set").exists()


def test_a_raster_that_no_tool_could_show_is_named_and_left_out():
    options = {"dtype": "uint8", "tiled": True, "sparse_ok": True, **squares.UTM}
    rasterio.open("photos/map.tif", "w", "GTiff", 20_000, 20_000, 3, **options).close()
    done = label("spots", "photos", out="set")
    assert done.images == 2 and "Cut it into tiles" in done.failures[0]


def test_a_photo_whose_name_starts_with_a_tilde_is_no_home_folder(monkeypatch):
    save(Path("card/~a.png"), scene(0))
    monkeypatch.chdir("card")
    assert label("spots", ".", out="../set").labelled == 1


def test_the_command_goes_on_past_a_broken_photo(capsys):
    Path("photos/broken.jpg").write_text("no picture")
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    assert command.run(parser.parse_args(["spots", "photos", "--out", "set"])) == 2
    printed = capsys.readouterr()
    assert "0 edited and 2 model-labelled" in printed.out and "broken.jpg" in printed.err
    assert list(objects()) == [A, B]
