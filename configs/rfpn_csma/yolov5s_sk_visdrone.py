# Table 1: SK in CSMA's place.
_base_ = "yolov5s_visdrone.py"

model = dict(backbone=dict(plugins=[dict(cfg=dict(type="SK"), stages=(False, False, False, True))]))
