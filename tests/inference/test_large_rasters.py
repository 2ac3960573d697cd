"""Rasters that are read by windows, against the same pixels in memory and against known boxes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from rasterio.enums import Resampling
from rasterio.env import get_gdal_config

from mmdet_smallobj import UserError
from mmdet_smallobj.core import pyramid, rasters, scene
from mmdet_smallobj.core.framing import Letterbox
from mmdet_smallobj.core.windows import Held, Patch, Ratio, Zoomed
from mmdet_smallobj.inference.folders import predict_to_folder
from tests.inference.spots import read_counts, save, visible_files, write_clip
from tests.inference.squares import TILING, UTM, ground, save_raster, square_detector

SIZE = (1501, 1203)
BLOCKS = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "zstd", **UTM}
SCATTERED = [[x, y, x + 20, y + 28] for x in range(12, 1460, 108) for y in range(8, 800, 92)]
LARGE = [400, 880, 660, 1120]  # which only an overview shows


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(scene, "MOST_HELD", 2**16)
    monkeypatch.setattr(scene, "_PIECE", 200)
    monkeypatch.setattr(rasters, "_SAMPLED_WHOLE", 2**16)


@pytest.fixture
def decoded(monkeypatch):
    """The overview and the number of pixels of each read."""
    reads, read = [], rasters.Raster._read

    def counted(self, numbers, window, overview=None):
        reads.append((overview, (window[2] - window[0]) * (window[3] - window[1])))
        return read(self, numbers, window, overview)

    monkeypatch.setattr(rasters.Raster, "_read", counted)
    return reads


def boxes_of(found):
    return sorted(found.boxes.round().astype(int).tolist())


@pytest.mark.parametrize("zoom_xy", [(1.4, 1.4), (0.3, 0.3), (0.25, 0.25), (2, 0.7), (3.1, 1)])
def test_windows_are_resampled_as_opencv_resamples_the_whole(zoom_xy):
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(200, 320, 3), dtype=np.uint8)
    method = cv2.INTER_AREA if max(zoom_xy) < 1 else cv2.INTER_LINEAR
    expected = cv2.resize(image, None, None, *zoom_xy, method).astype(int)
    ratio = Ratio.near(np.array(zoom_xy), np.array([320, 200]))
    zoomed = Zoomed(Held(Patch(image)), ratio, np.array([70, 33]))
    assert tuple(zoomed.size_wh[::-1]) == expected.shape[:2]
    for _ in range(20):
        (x1, x2), (y1, y2) = (np.sort(rng.choice(s + 1, 2, replace=False)) for s in zoomed.size_wh)
        pixels = zoomed.read(np.array([x1, y1, x2, y2])).pixels
        assert abs(pixels - expected[y1:y2, x1:x2]).max() <= 1


@pytest.mark.parametrize("zoom", [1, 1.4, 0.45])
@pytest.mark.parametrize("layout", [BLOCKS, UTM], ids=["blocks", "strips"])
def test_windows_give_what_the_whole_image_gives(layout, zoom, monkeypatch, tmp_path, decoded):
    bands, detector = ground(SIZE, [*SCATTERED, LARGE]), square_detector(monkeypatch, zoom=zoom)
    found = detector(save_raster(tmp_path / "a.tif", bands, **layout))
    assert (found.boxes == detector(bands[::-1].transpose(1, 2, 0)).boxes).all()
    assert np.array(boxes_of(found)) == pytest.approx(np.array(sorted([*SCATTERED, LARGE])), abs=5)
    assert max(pixels for _, pixels in decoded) < 1.5 * TILING.pixels
    assert sum(pixels for _, pixels in decoded) < 1.8 * np.prod(SIZE)


def test_an_overviews_rows_are_let_go_once_they_are_used(monkeypatch):
    held, add = [], pyramid._Overview.add

    def watched(self, corner_xy, patch):
        add(self, corner_xy, patch)
        held.append(len(self._parts))

    monkeypatch.setattr(pyramid._Overview, "add", watched)
    tiling = replace(TILING, overlap=32, pixels=96 * 96)
    square_detector(monkeypatch, tiling)(np.zeros((12_000, 400, 3), np.uint8))
    assert len(held) > 1000 and max(held) < 60


def test_gdals_cache_is_small_only_while_a_raster_is_read(monkeypatch, tmp_path):
    path, sizes = save_raster(tmp_path / "a.tif", ground(SIZE, SCATTERED), **BLOCKS), []
    detector = square_detector(monkeypatch)
    detector.backend.network.before_call = lambda: sizes.append(get_gdal_config("GDAL_CACHEMAX"))
    with rasterio.Env(GDAL_CACHEMAX=2**30):
        detector(path)
        assert sizes[0] < 2**26 and get_gdal_config("GDAL_CACHEMAX") == 2**30


def save_with_island(path, kind, island, boxes):
    """Bright, object-like litter lies under the mask and the alpha."""
    bands, valid = ground(SIZE, boxes), np.zeros(SIZE[::-1], bool)
    valid[island[1] : island[3], island[0] : island[2]] = True
    if kind in ("mask", "mask beside", "alpha"):
        bands[:, ~valid] = ground(SIZE, SCATTERED[::50])[:, ~valid]
    if kind == "alpha":
        bands = np.concatenate([bands, np.uint8(255 * valid[None])])
        return save_raster(path, bands, photometric="rgb", alpha="yes", **BLOCKS)
    if kind.startswith("mask"):
        save_raster(path, bands, **BLOCKS)
        with (
            rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind == "mask"),
            rasterio.open(path, "r+") as file,
        ):
            file.write_mask(valid)
        return path
    values, nodata, options = {
        "zeros": (bands, 0, {}),
        "white, by band": (bands, 255, {"interleave": "band"}),
        "sparse": (bands, 0, {"sparse_ok": True}),
        "12 bits": (bands * np.uint16(16), 65535, {}),
        "NaN": (bands / np.float32(255), np.nan, {}),
    }[kind]
    values[:, ~valid] = nodata
    return save_raster(path, values, nodata=nodata, **BLOCKS | options)


@pytest.mark.parametrize(
    "kind", ["zeros", "white, by band", "sparse", "12 bits", "NaN", "alpha", "mask", "mask beside"]
)
def test_nodata_costs_nothing_and_a_small_island_is_found(kind, monkeypatch, tmp_path, decoded):
    box, detector = [1006, 906, 1016, 918], square_detector(monkeypatch)
    path = save_with_island(tmp_path / "a.tif", kind, [1002, 902, 1020, 922], [box])
    assert (tmp_path / "a.tif.msk").exists() == (kind == "mask beside")
    assert boxes_of(detector(path)) == [box]
    seen = sum(height * width for _, height, width, _ in detector.backend.network.shapes)
    assert seen < 0.05 * np.prod(SIZE)
    assert sum(pixels for _, pixels in decoded) < 0.25 * np.prod(SIZE)


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_white_car_is_not_nodata_but_the_border_is(dtype, held, monkeypatch, tmp_path):
    monkeypatch.setattr(scene, "MOST_HELD", 2**30 * held)
    bands, car = ground((700, 400), []), [300, 100, 320, 140]
    bands[:, 100:140, 300:320] = bands[:, :, 600:] = 255
    white, detector = np.iinfo(dtype).max, square_detector(monkeypatch)
    path = save_raster(tmp_path / "a.tif", bands * dtype(white // 255), nodata=white, **BLOCKS)
    network = detector.backend.network
    find = network._boxes
    # It also sees an object in the middle of any large white patch, and at its very edge.
    litter = np.float32([[-40, 50, -30, 60], [-2, 50, 10, 60]])

    def imagining(image):
        white_from = np.flatnonzero((image[..., -1] > 160).mean(0) > 0.5)
        if not len(white_from):
            return find(image)
        shifts = np.float32([[white_from[0] + 50, 0] * 2, [white_from[0], 0] * 2])
        return np.vstack([find(image), litter + shifts])

    network._boxes = imagining
    assert boxes_of(detector(path)) == [car]


@pytest.mark.parametrize("island", [(400, 400, 720, 720), (0, 0, 1100, 1100)])
def test_an_orthophotos_outline_is_not_an_object(island, monkeypatch, tmp_path):
    bands, (x1, y1, x2, y2) = np.zeros((3, 1200, 1200), np.uint8), island
    bands[:, y1:y2, x1:x2] = 200  # which is one bright square, from far enough away
    bands[:, 480:560, 480:560] = ground((80, 80), [[30, 30, 50, 50]])
    path = save_raster(tmp_path / "a.tif", bands, nodata=0, **BLOCKS)
    detector = square_detector(monkeypatch)
    find = detector.backend.network._boxes

    def whole_squares(image):
        boxes = find(image)
        return boxes[np.ptp(boxes[:, 2:] - boxes[:, :2], axis=1) <= 1]

    detector.backend.network._boxes = whole_squares
    assert boxes_of(detector(path)) == [[510, 510, 530, 530]]


def test_a_raster_with_no_valid_pixel_has_no_objects(monkeypatch, tmp_path):
    path = save_raster(tmp_path / "a.tif", np.zeros((3, 600, 600), np.uint16), nodata=0, **BLOCKS)
    detector = square_detector(monkeypatch)
    found = detector(path)
    assert not len(found) and not detector.backend.network.shapes and found.plot()


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize("method, level", [(Resampling.average, 1), (Resampling.nearest, 0)])
def test_shrinking_reads_an_overview(method, level, beside, monkeypatch, tmp_path, decoded):
    boxes = [[x, 400, x + 80, 480] for x in range(40, 1400, 160)]
    path = save_raster(tmp_path / "a.tif", ground(SIZE, boxes), **BLOCKS)
    with rasterio.Env(TIFF_USE_OVR=beside), rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4, 8], method)
    assert (tmp_path / "a.tif.ovr").exists() == beside
    found = square_detector(monkeypatch, replace(TILING, resolution=0.4))(path)
    assert np.array(boxes_of(found)) == pytest.approx(np.array(boxes), abs=4)
    assert {overview for overview, _ in decoded} == {level}


def test_a_raster_over_the_pixel_limit_is_searched_and_drawn(monkeypatch, tmp_path):
    monkeypatch.setattr(scene, "_PIECE", 2048)
    monkeypatch.setattr(scene, "_MOST_DRAWN", 1000**2)
    layout = BLOCKS | {"blockxsize": 512, "blockysize": 512, "sparse_ok": True, "nodata": 0}
    path, out = tmp_path / "a.tif", tmp_path / "out"
    with rasterio.open(path, "w", "GTiff", 33_000, 33_000, 3, dtype="uint8", **layout) as file:
        file.write(ground((99, 99), [[30, 30, 50, 50]]), window=((31_000, 31_099), (6600, 6699)))
    detector = square_detector(monkeypatch, replace(TILING, pixels=2048**2))
    assert not predict_to_folder(detector, [path], out, "csv").failures
    assert "6630.0,31030.0,6650.0,31050.0" in (out / "detections.csv").read_text()
    picture = cv2.imread(str(out / "pictures/a.jpg"))
    ys, xs = np.nonzero(picture[:1000].max(2) > 100)
    assert picture.shape[1] == 1000 and len(xs) >= 12
    assert (xs.mean(), ys.mean()) == pytest.approx((6640 / 33, 31040 / 33), abs=2)


def test_a_model_that_resizes_takes_a_reduced_raster(monkeypatch, tmp_path):
    monkeypatch.setattr(scene, "_MOST_DRAWN", 400**2)
    path = save_raster(tmp_path / "a.tif", ground((1600, 1280), [LARGE]), **BLOCKS)
    assert boxes_of(square_detector(monkeypatch, Letterbox(320))(path)) == [LARGE]


def stop_at(detector, calls):
    network = detector.backend.network

    def check():
        if len(network.shapes) == calls:
            network.before_call = lambda: None
            raise KeyboardInterrupt

    network.before_call = check
    return pytest.raises(KeyboardInterrupt)


def test_a_stopped_run_goes_on_within_the_raster(monkeypatch, tmp_path):
    path = save_raster(tmp_path / "a.tif", ground(SIZE, [*SCATTERED, LARGE]), **BLOCKS)
    first, second = square_detector(monkeypatch), square_detector(monkeypatch)
    predict_to_folder(first, [path], tmp_path / "unbroken", "geojson")
    for calls in (5, 12):
        with stop_at(second, calls):
            predict_to_folder(second, [path], tmp_path / "out", "geojson", resume=True)
    predict_to_folder(second, [path], tmp_path / "out", "geojson", resume=True)
    assert second.backend.network.shapes == first.backend.network.shapes
    unbroken, resumed = (visible_files(tmp_path / name) for name in ("unbroken", "out"))
    assert unbroken.pop("detections.gpkg") and resumed.pop("detections.gpkg")  # which hold a date
    assert resumed == unbroken


def test_a_raster_that_breaks_off_is_reported_and_can_be_replaced(monkeypatch, tmp_path):
    path = save_raster(tmp_path / "a.tif", ground(SIZE, SCATTERED), **UTM)
    content, detector, out = path.read_bytes(), square_detector(monkeypatch), tmp_path / "out"
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match="cannot be read"):
        detector(path)
    assert len(predict_to_folder(detector, [path], out).failures) == 1
    assert not read_counts(out / "counts.csv")
    path.write_bytes(content)
    assert not predict_to_folder(detector, [path], out, resume=True).failures
    assert read_counts(out / "counts.csv") == {("a.tif", "car"): len(SCATTERED)}


@pytest.mark.parametrize("framing", [TILING, Letterbox(128)])
def test_frames_of_one_size_share_the_networks_batches(framing, monkeypatch, tmp_path):
    def frame(x, size_wh=(128, 64)):
        return ground(size_wh, [[x, 8, x + 8, 16]])[::-1].transpose(1, 2, 0).copy()

    write_clip(tmp_path / "a.avi", [frame(x) for x in range(6)])
    save(tmp_path / "b.png", frame(6))
    (tmp_path / "c.png").write_text("spoilt")
    save(tmp_path / "d.png", frame(7, (128, 96)))
    detector, errors = square_detector(monkeypatch, framing), []
    network = detector.backend.network
    network.batch = 4
    lefts = [each.found.boxes[0, 0] for each in detector.predict(tmp_path, errors.append)]
    assert lefts == list(range(8)) and len(errors) == 1
    batches = [shape[0] for shape in network.shapes if shape[2] == 128]
    assert batches == [4, 3, 1]
    predict_to_folder(detector, [tmp_path], tmp_path / "out")
    assert [shape[0] for shape in network.shapes if shape[2] == 128] == 2 * batches
    assert list(read_counts(tmp_path / "out/counts.csv").values()) == [1] * 8
