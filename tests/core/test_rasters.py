"""One picture, saved as GDAL, scientific cameras and scanners save it."""

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps

from mmdet_smallobj import UserError
from mmdet_smallobj.core.headers import image_size_wh
from mmdet_smallobj.core.images import read_image

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
RGB = np.random.default_rng(0).integers(256, size=(3, 48, 64), dtype=np.uint8)
BGR = RGB[::-1].transpose(1, 2, 0)


def save(path, bands, driver="GTiff", **options):
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", driver, width, height, count, dtype=bands.dtype, **options
    ) as file:
        file.write(bands)
    return path


@pytest.mark.parametrize(
    "bands, options",
    [
        pytest.param(RGB, {"compress": "zstd", "bigtiff": "yes"}, id="ZSTD"),
        pytest.param(RGB * np.uint16(257), {"interleave": "band"}, id="16 bits by band"),
        pytest.param(
            np.rint(RGB * (4095 / 255)).astype(np.int16), {"endianness": "big"}, id="signed"
        ),
        pytest.param(RGB / np.float32(255), {}, id="floats to 1"),
        pytest.param(RGB.astype(np.float32), {}, id="floats to 255"),
        pytest.param(RGB[[0, 1, 2, 0]], {}, id="infrared marked as alpha"),
        pytest.param(RGB[[0, 1, 2, 0, 0]], {"photometric": "rgb"}, id="five bands"),
        pytest.param(RGB, {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}, id="JP2"),
    ],
)
def test_each_form_gives_the_same_pixels(bands, options, tmp_path, capfd):
    path = save(tmp_path / "a.tif", bands, **options).rename(tmp_path / "caf\udce9!.tif")
    assert (read_image(path) == BGR).all() and image_size_wh(path) == (64, 48)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    "dtype, fill, stated",
    [("uint16", 65535, None), ("uint16", 9000, 9000), ("float32", np.nan, None)],
)
def test_missing_data_does_not_set_the_scale(dtype, fill, stated, tmp_path):
    bands = np.rint(RGB * (4095 / 255)).astype(dtype)
    bands[:, :9] = fill
    assert (read_image(save(tmp_path / "a.tif", bands, nodata=stated))[9:] == BGR[9:]).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_thermal_cameras_narrow_range_is_stretched(name, tmp_path):
    Image.fromarray(RGB[0] * np.uint16(3) + 29_000).save(tmp_path / name)
    assert (read_image(tmp_path / name)[..., 0] == RGB[0]).all()


@pytest.mark.parametrize("mode, tags", [("P", {}), ("1", {}), ("LA", {}), ("L", {262: 0})])
def test_a_scanners_modes_are_read_as_pillow_reads_them(mode, tags, tmp_path):
    Image.fromarray(BGR).convert(mode).save(tmp_path / "a.tif", tiffinfo=tags)
    expected = np.asarray(Image.open(tmp_path / "a.tif").convert("RGB"))[..., ::-1]
    assert (read_image(tmp_path / "a.tif") == expected).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_upright_as_a_png_is(orientation, tmp_path):
    picture = Image.fromarray(BGR[..., ::-1])
    picture.save(tmp_path / "a.tif", tiffinfo={274: orientation})
    picture.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(picture)
    assert image_size_wh(tmp_path / "a.tif") == upright.size
    assert (read_image(tmp_path / "a.tif")[..., ::-1] == upright).all()


def test_three_pages_are_bands_and_other_stacks_are_refused(tmp_path):
    first, *others = map(Image.fromarray, RGB)
    first.save(tmp_path / "a.tif", save_all=True, append_images=others)
    assert (read_image(tmp_path / "a.tif") == BGR).all()
    first.save(tmp_path / "a.tif", save_all=True, append_images=others * 2)
    with pytest.raises(UserError, match="5 pages"):
        read_image(tmp_path / "a.tif")


def test_unnamed_bands_and_cut_files_are_refused(tmp_path):
    with pytest.raises(UserError, match="6 bands"):
        read_image(save(tmp_path / "a.tif", RGB.repeat(2, 0)))
    path = save(tmp_path / "b.tif", RGB)
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(UserError, match="cannot be read"):
        read_image(path)
