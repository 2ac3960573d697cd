import json
import shutil
import sqlite3

import numpy as np
import pytest
import shapely
from rasterio import Affine

from mmdet_smallobj.core.images import read_record
from mmdet_smallobj.errors import UserError
from mmdet_smallobj.formats.dataset import open_dataset
from mmdet_smallobj.formats.layout import Findings
from tests.orthos import (
    HALF,
    NORTH_UP,
    in_raster,
    ordered,
    save_layer,
    save_ortho,
    shown,
    spots,
    squares,
)

SIZE, TILE = (1500, 1100), (300, 300)
XY = spots(SIZE)
TURNED = NORTH_UP @ Affine.rotation(30)


@pytest.fixture
def ortho(tmp_path):
    return save_ortho(tmp_path / "ortho.tif", SIZE, XY)


def read(root, split="all", **options):
    return open_dataset(root, **options).read(split)


@pytest.mark.parametrize(
    ("file", "crs", "transform", "kind"),
    [
        ("trees.geojson", "EPSG:4326", NORTH_UP, shapely.points),
        ("trees.geojson", "EPSG:32610", TURNED, squares),
        ("trees.gpkg", "EPSG:3857", TURNED, shapely.points),
        ("labels/trees.shp", "EPSG:4326", NORTH_UP, squares),
    ],
)
def test_labels_land_on_their_objects(tmp_path, file, crs, transform, kind):
    save_ortho(tmp_path / "plain/ortho.tif", SIZE, XY, transform)
    save_layer(tmp_path / "plain" / file, kind(XY), crs, transform)
    root = (tmp_path / "plain").rename(tmp_path / "odd! name?")
    before = sorted(root.rglob("*"))
    data = open_dataset(root)
    records = data.read("all")
    assert data.layout.classes == ("trees",)
    assert data.layout.protocol == ("coco" if kind is squares else "points")
    assert [record.size_wh for record in records] == [(750, 550)] * 4
    assert in_raster(records) == pytest.approx(
        ordered(XY), abs=HALF / 2 if kind is squares else 0.01
    )
    for record in records:
        x, y = (in_raster([record]) - record.window[:2]).astype(int).T
        assert (read_record(record)[y, x] == 220).all()
    assert sorted(root.rglob("*")) == before


def test_an_object_on_an_edge_counts_once_and_is_never_background(tmp_path):
    xy = np.vstack([XY[abs(XY[:, 0] - 750) > 20], [(748, 100), (750, 300), (752, 549)]])
    save_ortho(tmp_path / "ortho.tif", SIZE, xy)
    save_layer(tmp_path / "cars.gpkg", squares(xy))
    for split in ("all", "train:kept", "train:held-out"):
        for record in read(tmp_path, split):
            bright = read_record(record)[..., 0] == 220
            for x1, y1, x2, y2 in record.boxes.round().astype(int):
                bright[y1:y2, x1:x2] = False
            assert not bright.any()
    parts = [*read(tmp_path, "train:kept"), *read(tmp_path, "train:held-out")]
    assert len(in_raster(read(tmp_path))) == len(in_raster(parts)) == len(xy)


@pytest.mark.parametrize("shift", [(0, 0), (130, 210), (1200, 0)])
def test_validation_is_on_ground_that_no_raster_trains_on(tmp_path, shift):
    ground_wh = tuple(np.add(SIZE, shift))
    xy, corners = spots(ground_wh), {"spring": (0, 0), "autumn": shift}
    for name, corner in corners.items():
        transform = NORTH_UP @ Affine.translation(*corner)
        save_ortho(tmp_path / f"{name}.tif", SIZE, xy - corner, transform)
    save_layer(tmp_path / "trees.gpkg", shapely.points(xy))
    data = open_dataset(tmp_path)
    kept, held = (
        np.any([shown(r, ground_wh, corners[r.image.stem]) for r in data.read(split)], axis=0)
        for split in data.usual_splits()[:2]
    )
    assert not (kept & held).any()
    assert 0.1 < held.sum() / (kept | held).sum() < 0.45
    assert (kept | held).sum() > 0.95 * (2 * np.prod(SIZE) - np.prod(np.subtract(SIZE, shift)))


def test_nodata_has_no_blocks_and_needs_no_labels(tmp_path):
    left = XY[XY[:, 0] < 690]
    save_ortho(tmp_path / "ortho.tif", SIZE, left, blank=np.s_[:, 700:])
    save_layer(tmp_path / "trees.gpkg", shapely.points(left))
    assert [r.window for r in read(tmp_path)] == [(0, 0, 750, 550), (0, 550, 750, 1100)]


def test_a_label_on_one_rasters_border_is_only_the_other_rasters(tmp_path):
    save_ortho(tmp_path / "west.tif", SIZE, XY, blank=np.s_[:, 900:])
    save_ortho(tmp_path / "east.tif", SIZE, XY, blank=np.s_[:, :600])
    save_layer(tmp_path / "trees.gpkg", shapely.points(XY))
    west = in_raster([record for record in read(tmp_path) if record.image.stem == "west"])
    assert west[:, 0].max() < 910 and len(west) >= (XY[:, 0] < 900).sum()


def test_labels_in_a_corner_are_refused_until_an_area_says_what_is_labelled(ortho):
    root, corner = ortho.parent, XY[(XY < 600).all(1)]
    save_layer(root / "trees.gpkg", shapely.points(corner))
    with pytest.raises(UserError, match=r"cover only \d+% of .*ortho\.tif.*--aoi all"):
        read(root)
    assert len(read(root, aoi="all")) == 4
    save_layer(root / "trees.gpkg", [shapely.box(0, 0, 600, 600)], layer="AOI")
    [record] = read(root)
    assert (record.window, len(record.labels)) == ((0, 0, 600, 600), len(corner))
    assert not len(record.regions)


@pytest.mark.parametrize("kind", [shapely.points, squares])
def test_outside_a_slanted_area_nothing_is_taught_or_scored(ortho, kind):
    area = shapely.Polygon([(700, 20), (1480, 500), (800, 1080), (30, 600)])
    area = area.difference(shapely.Point(750, 550).buffer(90))
    save_layer(ortho.parent / "trees.gpkg", kind(XY))
    save_layer(ortho.parent / "done.geojson", [area], "EPSG:4326")
    with pytest.raises(UserError, match="--aoi"):
        read(ortho.parent)
    y, x = np.mgrid[0 : SIZE[1] : 3, 0 : SIZE[0] : 3] + 0.5
    inside, near = (shapely.contains_xy(each, x, y) for each in (area.buffer(-12), area.buffer(1)))
    parts = [read(ortho.parent, f"train:{part}", aoi="done") for part in ("kept", "held-out")]
    records = [*parts[0], *parts[1]]
    ground = np.any([shown(record, SIZE) for record in records], axis=0)[::3, ::3]
    assert ground[inside].all() and not ground[~near].any()
    assert shapely.contains_xy(area.buffer(HALF), *in_raster(records).T).all()
    assert len(in_raster(records)) >= shapely.contains_xy(area.buffer(-12), *XY.T).sum()


def test_the_class_is_in_a_column_or_else_in_the_name(ortho):
    root, kinds = ortho.parent, np.where(XY[:, 0] < 400, "oak", "Fir é").astype(object)
    file = save_layer(root / "clicks.shp", shapely.points(XY), Species=kinds, health=XY[:, 0] % 2)
    data = open_dataset(root)
    assert data.layout.classes == ("Fir é", "oak")
    assert sum(record.labels.sum() for record in data.read("all")) == (XY[:, 0] < 400).sum()
    assert open_dataset(file, class_column="Health").layout.classes == ("0", "1")
    with pytest.raises(UserError, match=r"no column 'kind'. Its columns: Species, health"):
        open_dataset(root, class_column="kind")
    save_layer(file, shapely.points(XY), species=kinds, label=XY[:, 0] % 2)
    with pytest.raises(UserError, match=r"species and label.*--class-column"):
        open_dataset(root)
    save_layer(file, shapely.points(XY), species=np.append(kinds[1:], None))
    with pytest.raises(UserError, match=f"feature {len(XY)}: its species is None"):
        open_dataset(root)
    save_layer(file, shapely.points(XY))
    assert open_dataset(root).layout.classes == ("object",)
    assert len(in_raster(open_dataset(root).read("all", ["palm"]))) == len(XY)


@pytest.mark.parametrize(
    ("rasters", "layers"),
    [
        (["a.tif", "b.tif"], ["a_trees.geojson", "b_trees.geojson"]),
        (["site_2018.tif", "site_2020.tif"], ["trees 2018.gpkg", "trees 2020.gpkg"]),
        (["may/ortho.tif", "june/ortho.tif"], ["may/trees.gpkg", "june/trees.gpkg"]),
    ],
)
def test_each_year_takes_its_own_layer(tmp_path, rasters, layers):
    years = {tmp_path / name: spots(TILE, seed=seed) for seed, name in enumerate(rasters)}
    for (raster, xy), layer in zip(years.items(), layers, strict=True):
        save_ortho(raster, TILE, xy)
        save_layer(tmp_path / layer, shapely.points(xy))
    data = open_dataset(tmp_path)
    records = data.read("all")
    assert data.layout.classes == ("trees",) and len({record.name for record in records}) == 2
    for record in records:
        assert in_raster([record]) == pytest.approx(ordered(years[record.image]))


def test_one_layer_labels_many_tiles_and_those_beyond_it_are_left_out(tmp_path):
    xy = spots((900, 300))
    for index in range(6):
        corner = (300 * index, 0)
        transform = NORTH_UP @ Affine.translation(*corner)
        save_ortho(tmp_path / f"images/{index}.tif", TILE, xy - corner, transform)
    shutil.copy(tmp_path / "images/0.tif", tmp_path / "images/dsm.tif")
    save_layer(tmp_path / "trees.gpkg", shapely.points(xy))
    records = read(tmp_path)
    assert [record.name for record in records] == ["0", "1", "2"]
    assert sum(len(record.labels) for record in records) == len(xy)


def test_a_test_split_needs_no_labels_and_a_broken_layer_hides_no_other(tmp_path):
    for split in ("train", "val", "test"):
        save_ortho(tmp_path / f"{split}/{split}_plot.tif", TILE, spots(TILE))
    for split in ("train", "val"):
        save_layer(tmp_path / f"{split}/{split}_plot.gpkg", shapely.points(spots(TILE)))
    (tmp_path / "train/more.geojson").write_text("{")
    data = open_dataset(tmp_path, findings=Findings(tolerant=True))
    assert [data.read(split)[0].labelled for split in ("train", "test")] == [True, False]
    assert "more.geojson, line 1" in data.findings.faults[0]


def test_points_in_pixels_on_an_ortho_are_cut_and_checked_as_a_layer_is(ortho):
    def save(xy):
        np.savetxt(ortho.with_suffix(".csv"), xy, "%d", ",", header="x,y", comments="")

    save(XY)
    assert in_raster(read(ortho.parent)) == pytest.approx(ordered(XY + 0.5))
    save(XY[:, ::-1][:30])
    with pytest.raises(UserError, match="cover only"):
        read(ortho.parent)
    save_layer(ortho.parent / "aoi.geojson", [shapely.box(0, 0, 150, 1100)])
    assert {record.size_wh for record in read(ortho.parent)} == {(150, 550)}
    save(np.transpose(NORTH_UP @ tuple(XY.T)))
    with pytest.raises(UserError, match="save map coordinates as a GeoPackage"):
        read(ortho.parent)


def test_one_large_image_with_boxes_in_pixels_is_held_out_in_blocks(ortho):
    rows = [f"ortho.tif,{x - HALF},{y - HALF},{x + HALF},{y + HALF},car" for x, y in XY]
    (ortho.parent / "a.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax,label", *rows]))
    kept, held = (read(ortho.parent, f"train:{part}") for part in ("kept", "held-out"))
    assert len(in_raster([*kept, *held])) == len(XY) > 3 * len(in_raster(held)) > 0


def test_a_wrong_coordinate_system_is_named(ortho):
    file = save_layer(ortho.parent / "trees.geojson", shapely.points(XY))
    file.write_text(file.read_text().replace("32611", "32612"))
    with pytest.raises(UserError, match=r"No label lies on .*ortho\.tif.*EPSG:32612"):
        read(ortho.parent)
    content = json.loads(file.read_text())
    del content["crs"]  # as a script writes it, in the raster's own system
    file.write_text(json.dumps(content))
    assert in_raster(read(ortho.parent)) == pytest.approx(ordered(XY))


def test_a_file_cannot_have_another_read_in_its_place(ortho, tmp_path_factory):
    other = save_layer(tmp_path_factory.mktemp("other") / "a.geojson", shapely.points(XY))
    source = f'<OGRVRTLayer name="a"><SrcDataSource>{other}</SrcDataSource></OGRVRTLayer>'
    for name in ("trees.gpkg", "trees.shp", "trees.geojson"):
        (file := ortho.parent / name).write_text(f"<OGRVRTDataSource>{source}</OGRVRTDataSource>")
        with pytest.raises(UserError, match=r"not what its suffix says|not valid JSON"):
            open_dataset(file)
    link = {"type": "link", "properties": {"href": str(other), "type": "ogcwkt"}}
    file.write_text(json.dumps(json.loads(other.read_text()) | {"crs": link}))
    with pytest.raises(UserError, match="no EPSG code"):
        open_dataset(file)
    database = sqlite3.connect(file := save_layer(ortho.parent / "b.gpkg", shapely.points(XY)))
    database.execute("CREATE VIRTUAL TABLE words USING fts5(text)")
    database.close()
    with pytest.raises(UserError, match="virtual table"):
        open_dataset(file)


def test_the_edits_of_a_geopackage_that_is_still_open_count(ortho):
    database = sqlite3.connect(save_layer(ortho.parent / "trees.gpkg", shapely.points(XY)))
    database.executescript("PRAGMA journal_mode=WAL; DELETE FROM trees WHERE fid = 1")
    assert len(in_raster(read(ortho.parent))) == len(XY) - 1
    database.close()
