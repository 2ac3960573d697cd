"""A stand-in for a tiled model's network, which finds bright squares, and rasters for it."""

import cv2
import numpy as np
import rasterio

from mmdet_smallobj import Detector
from mmdet_smallobj.core.bands import Bands
from mmdet_smallobj.core.description import Description
from mmdet_smallobj.core.selection import Selection
from mmdet_smallobj.core.thresholds import Thresholds
from mmdet_smallobj.core.tiling import Tiling
from mmdet_smallobj.inference import model_file
from mmdet_smallobj.inference.backend import Backend

TILING = Tiling(crop=96, overlap=64, pixels=352 * 352)
UTM = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 5_000_000)}


class Squares:
    """Finds patches of 4 to 96 pixels whose last channel, which is red in a photo, is bright."""

    def __init__(self):
        self.shapes, self.before_call = [], lambda: None

    def __call__(self, images):
        self.before_call()
        self.shapes.append(images.shape)
        boxes = [self._boxes(image) for image in images]
        return boxes, [np.full((len(rows), 1), 0.9, np.float32) for rows in boxes]

    def _boxes(self, image):
        xywh = cv2.connectedComponentsWithStats(np.uint8(image[..., -1] > 160))[2][1:, :4]
        xywh = xywh[(xywh[:, 2:].max(1) >= 4) & (xywh[:, 2:].max(1) <= 96)]
        return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).astype(np.float32)


def square_detector(monkeypatch, framing=TILING, model_bands=None, name="car", **options):
    selection, thresholds = Selection(0.1, 0.6, 30000, 500, True), Thresholds.given(0.5, 1)
    description = Description((name,), framing, selection, thresholds, model_bands or Bands())
    monkeypatch.setattr(model_file, "open_backend", lambda *_: Backend(description, Squares()))
    model_file._open_once.cache_clear()
    return Detector("squares", **options)


def ground(size_wh, boxes, count=3, bright=0):
    """(bands, H, W) of dull bytes, with the `boxes` in one band."""
    bands = np.full((count, *size_wh[::-1]), 65, np.uint8)
    for x1, y1, x2, y2 in boxes:
        bands[bright, y1:y2, x1:x2] = 255
    return bands


def save_raster(path, bands, driver="GTiff", **options):
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", driver, width, height, count, dtype=bands.dtype, **options
    ) as file:
        file.write(bands)
    return path
