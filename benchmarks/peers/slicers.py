"""SAHI and supervision's slicer over a `Detector`'s own network, runtime and NMS within a tile.

Each returns a function from a raster's path to its `Detections`.
"""

import cv2
import numpy as np

from mmdet_smallobj.core.counting import count_objects
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.framing import STRIDE, rescale, size_wh, through
from mmdet_smallobj.core.pyramid import padded

OVERLAP = 128  # as ours, and less than SAHI's default of a fifth


def in_tiles(backend, rgb_tiles) -> list[Detections]:
    select, thresholds = backend.description.selecting(), backend.description.thresholds
    tiles = (cv2.cvtColor(tile, cv2.COLOR_RGB2BGR) for tile in rgb_tiles)
    inputs = ((padded(t, -(-size_wh(t) // STRIDE) * STRIDE), size_wh(t)) for t in tiles)
    outputs = through(backend.network, inputs)
    guesses = [rescale(select(*out, wh.prod() / 2**20), wh, wh) for wh, *out in outputs]
    return guesses if thresholds.for_scoring else [count_objects(g, thresholds) for g in guesses]


def supervision(backend, tile: int, merging: str):
    """It reads the raster by windows."""
    import rasterio
    import supervision as sv

    def batched(tiles):
        return [found.to_supervision() for found in in_tiles(backend, tiles)]

    callback = batched if backend.batch > 1 else lambda pixels: batched([pixels])[0]
    metric = sv.OverlapMetric.from_value(merging)
    slicer = sv.InferenceSlicer(
        callback, tile, OVERLAP, overlap_metric=metric, batch_size=backend.batch
    )

    def detect(path) -> Detections:
        with rasterio.open(path) as raster:
            found = slicer(raster)
        return Detections(found.xyxy, found.confidence, found.class_id)

    return detect


def sahi(backend, tile: int, merging: str):
    """With NMS, which is faster than its default of joining boxes, and no pass over the whole."""
    from sahi.models.base import DetectionModel
    from sahi.predict import get_sliced_prediction
    from sahi.prediction import ObjectPrediction

    def as_objects(found, shift, shape):
        rows = zip(found.boxes.tolist(), found.labels.tolist(), found.scores, strict=True)
        return [
            ObjectPrediction(box, label, str(label), None, float(score), shift, shape)
            for box, label, score in rows
        ]

    class Model(DetectionModel):
        def perform_inference(self, image):
            self.perform_batch_inference([image])

        def perform_batch_inference(self, images):
            self._original_predictions = in_tiles(backend, images)

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list, full_shape_list
        ):
            places = (np.reshape(x, (-1, 2)).tolist() for x in (shift_amount_list, full_shape_list))
            each = map(as_objects, self._original_predictions, *places)
            self._object_prediction_list_per_image = list(each)

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # libtiff's, on each geo tag
    model = Model(load_at_init=False, device="cpu")

    def detect(path) -> Detections:
        found = get_sliced_prediction(
            str(path),
            model,
            *(tile, tile, OVERLAP / tile, OVERLAP / tile),
            perform_standard_pred=False,
            postprocess_type="NMS",
            postprocess_match_metric=merging,
            verbose=0,
            batch_size=backend.batch,
        ).object_prediction_list
        rows = np.array([[*x.bbox.to_xyxy(), x.score.value, x.category.id] for x in found])
        return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int))

    return detect
