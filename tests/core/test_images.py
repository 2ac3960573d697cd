import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image, TiffImagePlugin

from mmdet_smallobj import UserError
from mmdet_smallobj.core.headers import image_size_wh, open_picture
from mmdet_smallobj.core.images import as_pixels, read_image

RGB = np.zeros((64, 96, 3), np.uint8)
RGB[:32, :48] = 200, 40, 40  # a red corner, by which a turn or a swap of colours shows


def test_pillows_limit_stays_the_hosts(tmp_path, monkeypatch):
    program = (
        "from PIL import Image; limit = Image.MAX_IMAGE_PIXELS;"
        "import mmdet_smallobj.core.images; assert Image.MAX_IMAGE_PIXELS == limit"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    Image.fromarray(RGB).save(tmp_path / "a.tif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with open_picture(tmp_path / "a.tif") as picture:
        assert image_size_wh(tmp_path / "a.tif") == (96, 64)
        assert (np.asarray(picture) == RGB).all()
    assert Image.MAX_IMAGE_PIXELS == 10


def test_heic_jfif_and_pil_images_are_upright_and_in_opencvs_order(tmp_path):
    turned, exif = Image.fromarray(RGB).transpose(Image.Transpose.ROTATE_90), Image.Exif()
    exif[274] = 6
    pillow_heif.from_pillow(turned).save(tmp_path / "a.HEIC", exif=exif.tobytes(), quality=95)
    for name in ("b.jfif", "really a jpeg.heic"):
        turned.save(tmp_path / name, "JPEG", exif=exif, quality=95)
    for path in tmp_path.iterdir():
        assert image_size_wh(path) == (96, 64)
        assert np.abs(read_image(path)[..., ::-1] - RGB.astype(int)).mean() < 2
    with Image.open(tmp_path / "b.jfif") as picture:
        assert np.abs(as_pixels(picture)[..., ::-1] - RGB.astype(int)).mean() < 2
    assert (as_pixels(Image.fromarray(RGB).quantize())[..., ::-1] == RGB).all()
    assert (as_pixels(Image.fromarray(RGB[..., 0] * np.uint16(257)))[..., 1] == RGB[..., 0]).all()


def test_a_dng_is_developed(tmp_path):
    mosaic = np.full((64, 96), 500, np.uint16)
    mosaic[:32:2, :48:2] = 40000  # the red cells of an RGGB sensor
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    version, white, pattern_size, pattern, photometric = 50706, 50728, 33421, 33422, 262
    for tag, kind, value in [
        (version, 1, b"\1\4\0\0"),
        (white, 5, (1, 1, 1)),
        (pattern_size, 3, (2, 2)),
        (pattern, 1, b"\0\1\1\2"),
    ]:
        tags.tagtype[tag], tags[tag] = kind, value
    Image.fromarray(mosaic).save(tmp_path / "a.tif", tiffinfo=tags)
    grey, sensor = (np.array([photometric, 3, 1, 0, n], "<u2").tobytes() for n in (1, 32803))
    (tmp_path / "a.DNG").write_bytes((tmp_path / "a.tif").read_bytes().replace(grey, sensor))
    image = read_image(tmp_path / "a.DNG")
    assert image.shape == (64, 96, 3)
    blue, green, red = image[10, 10].tolist()
    assert red > 100 + max(green, blue) and np.ptp(image[50, 80]) < 5


@pytest.mark.parametrize("name", ["a.heic", "a.dng"])
def test_a_file_that_breaks_off_is_an_error(tmp_path, name):
    pillow_heif.from_pillow(Image.fromarray(RGB)).save(tmp_path / "whole.heic")
    whole = (tmp_path / "whole.heic").read_bytes()
    for length in (0, 40, len(whole) - 30):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(UserError, match="cannot be read as an image"):
            read_image(tmp_path / name)
    with pytest.raises(UserError, match="No such file"):
        read_image(tmp_path / "missing" / name)
