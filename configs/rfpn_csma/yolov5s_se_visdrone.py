# Table 1: SE in CSMA's place.
_base_ = "yolov5s_visdrone.py"

model = dict(backbone=dict(plugins=[dict(cfg=dict(type="SE"), stages=(False, False, False, True))]))
