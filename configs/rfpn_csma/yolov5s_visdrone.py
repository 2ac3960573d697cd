# Tables 1 and 3: the baseline.
_base_ = [
    "../_base_/models/yolov5s.py",
    "../_base_/datasets/visdrone_640.py",
    "../_base_/schedules/sgd_cosine_200e.py",
]
