"""Objects come out where they are on the map. The references are formulas, and GDAL's readers."""

import json
import math
import os
from dataclasses import replace

import numpy as np
import pandas
import pyogrio
import pytest
import rasterio
import shapely
from PIL import Image, ImageOps
from rasterio import Affine
from rasterio.crs import CRS

from mmdet_smallobj import UserError
from mmdet_smallobj.core import detections
from mmdet_smallobj.core.headers import place_of
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.formats import map_results
from mmdet_smallobj.formats.table import RESULT_FORMATS
from mmdet_smallobj.inference.folders import predict_to_folder
from tests.inference.spots import save, visible_files, write_clip
from tests.inference.squares import TILING, UTM, ground, save_raster, square_detector

BOXES = [[20, 40, 40, 50], [70, 10, 80, 34]]
PIXELS = ground((96, 64), BOXES)
RADIUS = 6_378_137  # of the web's Mercator
TURNED = Affine.translation(1e6, 6e6) @ Affine.rotation(30) @ Affine.scale(0.5, -0.25)
WORLD_FILE = "0.1\n0\n0\n-0.1\n500000.05\n4999999.95\n"  # which places the first pixel's centre


@pytest.fixture
def detector(monkeypatch):
    return square_detector(monkeypatch)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def read_layer(path, layer=None):
    meta, _, geometries, columns = pyogrio.raw.read(path, layer)
    return (
        meta["crs"],
        shapely.from_wkb(geometries),
        dict(zip(meta["fields"], columns, strict=True)),
    )


def footprints(to_map):
    corners = ([(x1, y1), (x2, y1), (x2, y2), (x1, y2)] for x1, y1, x2, y2 in BOXES)
    return [shapely.Polygon([to_map(*corner) for corner in each]) for each in corners]


def from_mercator(x, y):
    return math.degrees(x / RADIUS), math.degrees(math.atan(math.sinh(y / RADIUS)))


def assert_same_shapes(shapes, expected, tolerance):
    distances = shapely.hausdorff_distance(np.array(shapes)[:, None], expected)
    assert len(shapes) == len(expected) and distances.min(0).max() < tolerance


@pytest.mark.parametrize(
    "crs, transform, to_degrees",
    [
        ("EPSG:3857", TURNED, from_mercator),
        ("EPSG:3857", Affine(0.5, 0, -1e6, 0, 0.5, -3e6), from_mercator),  # rows run northwards
        ("EPSG:4326", Affine(2e-6, 0, 13, 0, -1e-6, 52), lambda x, y: (x, y)),
        ("EPSG:4326", Affine(2e-6, 0, 250, 0, -1e-6, 52), lambda x, y: (x - 360, y)),
    ],
)
def test_boxes_lie_on_their_objects(crs, transform, to_degrees, detector, tmp_path, out):
    path = save_raster(tmp_path / "a.tif", PIXELS, crs=crs, transform=transform)
    on_map = footprints(lambda *xy: transform @ xy)
    in_degrees = footprints(lambda *xy: to_degrees(*transform @ xy))

    predict_to_folder(detector, [path], out, "geojson")
    system, shapes, fields = read_layer(out / "detections.gpkg")
    assert system == crs and fields["class"].tolist() == ["car"] * 2
    assert fields["score"].tolist() == [0.9] * 2 and fields["source"][0] == str(path)
    assert_same_shapes(shapes, on_map, abs(transform.a) / 1000)
    features = json.loads((out / "detections.geojson").read_text())["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert_same_shapes(shapes, in_degrees, 2e-8)
    assert all(shape.exterior.is_ccw for shape in shapes)
    assert read_layer(out / "detections.geojson")[0] == "EPSG:4326"

    predict_to_folder(detector, [path], out, "csv")
    written = pandas.read_csv(out / "detections.csv")
    assert set(written["crs"]) == {crs}
    for table in (written, detector(path).to_pandas()):
        centres = shapely.points(table[["map_x", "map_y"]])
        assert_same_shapes(centres, shapely.centroid(on_map), abs(transform.a) / 100)
        centres = shapely.points(table[["longitude", "latitude"]])
        assert_same_shapes(centres, shapely.centroid(in_degrees), 2e-8)


@pytest.mark.parametrize("crs", ["EPSG:4326", "IAU_2015:49910"], ids=["mislabelled", "Mars"])
def test_a_raster_that_is_not_on_earth_keeps_its_own_coordinates(crs, detector, tmp_path, out):
    path = save_raster(tmp_path / "a.tif", PIXELS, **UTM | {"crs": crs})
    assert not predict_to_folder(detector, [path], out, "csv").failures
    expected = footprints(lambda *xy: UTM["transform"] @ xy)
    assert_same_shapes(read_layer(out / "detections.gpkg")[1], expected, 1e-6)
    assert pandas.read_csv(out / "detections.csv")["latitude"].isna().all()
    with pytest.raises(UserError, match="no CRS that puts it on Earth"):
        predict_to_folder(detector, [path], out, "geojson")


def test_a_box_on_the_antimeridian_is_cut_in_two(detector, tmp_path, out):
    transform = Affine(1e-5, 0, 180 - 25e-5, 0, -1e-5, -16)
    path = save_raster(tmp_path / "a.tif", PIXELS, crs="EPSG:4326", transform=transform)
    predict_to_folder(detector, [path], out, "geojson")
    parts = shapely.get_parts(read_layer(out / "detections.geojson")[1])
    expected = [
        shapely.box(180 - 5e-5, -16.0005, 180, -16.0004),
        shapely.box(-180, -16.0005, -180 + 15e-5, -16.0004),
        shapely.box(-180 + 45e-5, -16.00034, -180 + 55e-5, -16.0001),
    ]
    assert_same_shapes(parts, expected, 1e-8)
    assert all(part.exterior.is_ccw for part in parts)


def test_each_crs_gets_a_layer_and_photos_get_none(detector, tmp_path, monkeypatch):
    monkeypatch.setattr(map_results, "_ROWS_AT_ONCE", 1)
    save_raster(tmp_path / "a.tif", PIXELS, **UTM)
    save_raster(tmp_path / "b.tif", ground((96, 64), []), crs="EPSG:3857", transform=TURNED)
    esri = CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI")
    save(tmp_path / "c.png", PIXELS[::-1].transpose(1, 2, 0)).with_suffix(".prj").write_text(esri)
    (tmp_path / "c.pgw").write_text(WORLD_FILE)
    save(tmp_path / "photo.png", PIXELS[::-1].transpose(1, 2, 0))
    out, notes = tmp_path / os.fsdecode(b"caf\xe9!.zip"), []
    predict_to_folder(detector, [tmp_path], out, "csv", say=notes.append)
    assert not any("Passed over" in note for note in notes)
    assert pandas.read_csv(out / "detections.csv")["map_x"].isna().tolist()[3:] == [0, 1, 1]
    layers = (out / "detections.gpkg").rename(tmp_path / "layers.gpkg")
    names = pyogrio.list_layers(layers)[:, 0].tolist()
    assert names == ["detections_EPSG_32633", "detections_EPSG_3857"]
    assert [len(read_layer(layers, name)[1]) for name in names] == [4, 0]
    with pytest.raises(UserError, match=r"photo\.png is not georeferenced"):
        predict_to_folder(detector, [tmp_path], out, "gpkg")


def test_a_users_layer_is_never_replaced(detector, tmp_path, out):
    out.mkdir()
    (out / "detections.gpkg").write_text("corrected in QGIS")
    predict_to_folder(detector, [save(tmp_path / "a.png", PIXELS[0])], out)
    before = visible_files(out)
    with pytest.raises(UserError, match="gpkg was not written by smallobj"):
        predict_to_folder(detector, [save_raster(tmp_path / "a.tif", PIXELS, **UTM)], out)
    assert visible_files(out) == before


@pytest.mark.parametrize(
    "name, world", [("a.tif", "a.tfw"), ("a.JPG", "a.JGW"), ("a.png", "a.wld")]
)
def test_a_world_file_places_a_picture(name, world, detector, tmp_path, out):
    path = tmp_path / name
    Image.fromarray(PIXELS.transpose(1, 2, 0)).save(path, subsampling=0)
    assert place_of(path) is None
    (tmp_path / world).write_text(WORLD_FILE)
    predict_to_folder(detector, [path], out, "gpkg")
    expected = footprints(lambda *xy: UTM["transform"] @ xy)
    assert_same_shapes(read_layer(out / "detections.gpkg")[1], expected, 1e-6)
    with pytest.raises(UserError, match="no CRS"):
        predict_to_folder(detector, [path], out, "geojson")
    metadata = f"<PAMDataset><SRS>{CRS.from_epsg(32633).to_wkt()}</SRS></PAMDataset>"
    (tmp_path / f"{name}.aux.xml").write_text(metadata)
    predict_to_folder(detector, [path], out, "gpkg")
    assert read_layer(out / "detections.gpkg")[0] == "EPSG:32633"


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_world_file_is_of_the_stored_pixels(orientation, tmp_path):
    picture = Image.new("L", (8, 5))
    picture.putpixel((6, 1), 255)
    picture.getexif()[274] = orientation
    picture.save(tmp_path / "a.png", exif=picture.getexif())
    (tmp_path / "a.pgw").write_text(WORLD_FILE)
    ((y, x),) = np.argwhere(np.asarray(ImageOps.exif_transpose(picture)))
    on_map = place_of(tmp_path / "a.png").to_map(np.array([x, y]) + 0.5)
    assert on_map == pytest.approx(UTM["transform"] @ (6.5, 1.5), abs=1e-6)


def test_a_file_cannot_have_gdal_read_another(tmp_path):
    path = save_raster(tmp_path / "a.tif", PIXELS, **UTM)
    other = save_raster(tmp_path / "other.tif", PIXELS[:, ::2, ::2], **UTM)
    pointer = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{other}</MDI></Metadata>'
    sidecars = {
        "a.tif.aux.xml": f"<PAMDataset>{pointer}</PAMDataset>",
        "a.tif.ovr": f"<VRTDataset><SourceFilename>{other}</SourceFilename></VRTDataset>",
        "a.tif.MSK": "<VRTDataset/>",
    }
    for name, text in sidecars.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(UserError, match=r"names another file|is not a TIFF"):
            read_image(path)
        (tmp_path / name).unlink()
    with rasterio.open(save_raster(tmp_path / "a.tif.ovr", PIXELS, **UTM), "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(other))
    with pytest.raises(UserError, match="names another file"):
        read_image(path)


def test_a_point_model_gives_points(monkeypatch, tmp_path, out):
    detector = square_detector(monkeypatch, replace(TILING, point_size=16))
    path = save_raster(tmp_path / "a.tif", PIXELS, **UTM)
    predict_to_folder(detector, [path], out)
    expected = shapely.points([(500_003, 4_999_995.5), (500_007.5, 4_999_997.8)])
    assert_same_shapes(read_layer(out / "detections.gpkg")[1], expected, 1e-6)
    assert sorted(pandas.read_csv(out / "detections.csv")["map_x"]) == [500_003, 500_007.5]
    predict_to_folder(detector, [path], out, "geojson")
    assert {shape.geom_type for shape in read_layer(out / "detections.geojson")[1]} == {"Point"}
    marks = np.asarray(detector(path).plot(np.zeros((800, 800), np.uint8)))[:800].any(2)
    assert marks[39:52, 24:37].sum() > 30 and not marks[45, 30]
    with pytest.raises(UserError, match="gives points"):
        detector.predict(
            write_clip(tmp_path / "a.avi", [np.zeros((8, 8, 3), np.uint8)]), track=True
        )


@pytest.mark.parametrize("file_format", dict.fromkeys([*RESULT_FORMATS, "geojson"]))
def test_results_written_in_parts_are_the_same(file_format, detector, tmp_path, monkeypatch):
    path = save_raster(tmp_path / "a.tif", PIXELS, **UTM)
    predict_to_folder(detector, [path], tmp_path / "whole", file_format)
    monkeypatch.setattr(detections, "_PART", 1)
    predict_to_folder(detector, [path], tmp_path / "parts", file_format)
    whole, parts = (visible_files(tmp_path / name) for name in ("whole", "parts"))
    assert whole.pop("detections.gpkg") and parts.pop("detections.gpkg") and whole == parts
