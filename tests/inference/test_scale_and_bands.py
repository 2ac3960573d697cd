import pickle
from dataclasses import replace

import numpy as np
import pytest

from mmdet_smallobj import UserError
from mmdet_smallobj.core.bands import Bands
from mmdet_smallobj.core.framing import Letterbox
from tests.inference.squares import TILING, UTM, ground, save_raster, square_detector

BOXES = [[20, 40, 40, 60]]


@pytest.mark.parametrize("zoom, side", [(None, 192), (0.5, 64)])
def test_a_raster_is_resampled_unless_the_zoom_is_given(zoom, side, monkeypatch, tmp_path):
    path = save_raster(tmp_path / "a.tif", ground((128, 128), BOXES), **UTM)
    tiling = replace(TILING, zoom=2.98, resolution=0.2)
    detector = pickle.loads(pickle.dumps(square_detector(monkeypatch, tiling, zoom=zoom)))
    for found in (detector(path), next(detector.predict(path)).found):
        assert found.boxes == pytest.approx(np.array(BOXES), abs=1)
    assert max(detector.backend.network.shapes) == (1, side, side, 3)


def test_a_zoom_that_cannot_apply_is_refused(monkeypatch):
    with pytest.raises(UserError, match="trained on crops"):
        square_detector(monkeypatch, Letterbox(64), zoom=2)
    with pytest.raises(UserError, match="above 0"):
        square_detector(monkeypatch, zoom=0)


def test_files_and_arrays_are_read_in_the_chosen_bands(monkeypatch, tmp_path):
    bands = ground((96, 96), BOXES, count=5, bright=3)
    detector = pickle.loads(pickle.dumps(square_detector(monkeypatch, bands=[4, 1, 2])))
    for source in (save_raster(tmp_path / "a.tif", bands), bands.transpose(1, 2, 0)):
        prediction = next(detector.predict(source))
        assert prediction.image[50, 30].tolist() == [65, 65, 255]
        for found in (detector(source), prediction.found):
            assert found.boxes.tolist() == BOXES
            assert found.plot().getpixel((30 * 8, 50 * 8)) == (255, 65, 65)


def test_a_model_of_four_bands_gets_them_all(monkeypatch, tmp_path):
    path = save_raster(tmp_path / "a.tif", ground((96, 96), BOXES, count=4, bright=3))
    four = Bands(("red", "green", "blue", "band 4"), (1, 2, 3, 4), among=4)
    detector = square_detector(monkeypatch, model_bands=four)
    prediction = next(detector.predict(path))
    assert prediction.found.boxes.tolist() == BOXES and prediction.image.shape == (96, 96, 3)
    with pytest.raises(UserError, match="takes 4 bands"):
        detector(np.zeros((8, 8, 3), np.uint8))
