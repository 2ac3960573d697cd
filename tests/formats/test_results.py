import json

import numpy as np

from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.formats.writers import WRITERS, Result

FOUND = Detections(np.array([[10, 20, 30, 60.0]]), np.array([0.5]), np.array([1]))


def test_each_format_on_one_box():
    def write(name):
        return WRITERS[name]([Result("a", "a.jpg", (100, 200), FOUND)], ["x", "../y"])

    assert write("visdrone") == {"a.txt": "10.00,20.00,20.00,40.00,0.500000,2,-1,-1\n"}
    assert write("yolo") == {"a.txt": "1 0.200000 0.200000 0.200000 0.200000 0.500000\n"}
    assert write("voc") == {
        "comp4_det_test_x.txt": "",
        "comp4_det_test_..%2Fy.txt": "a 0.500000 11.00 21.00 30.00 60.00\n",
    }
    (row,) = json.loads(write("coco")["detections.json"])["annotations"]
    assert (row["bbox"], row["category_id"], row["image_id"]) == ([10, 20, 20, 40], 2, 1)
