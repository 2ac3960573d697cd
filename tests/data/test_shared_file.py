import os
import pickle
import tempfile

import numpy as np

from mmdet_smallobj.data.cache import ImageCache


def test_without_posix_a_worker_shares_the_pixels_and_the_file_goes(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "pwrite")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    image = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    cache = ImageCache(np.array([[5, 4]] * 3), limit=150)
    pickle.loads(pickle.dumps(cache)).get(1, lambda index: image)
    assert cache.held == 2 and (cache.get(1, None) == image).all()
    del cache
    assert not any(tmp_path.iterdir())
