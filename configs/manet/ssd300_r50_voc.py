# Table 4, first row: the plain ResNet-50 SSD.
_base_ = [
    "../_base_/models/ssd300_r50.py",
    "../_base_/datasets/voc_300.py",
    "../_base_/schedules/sgd_step_250e.py",
]
