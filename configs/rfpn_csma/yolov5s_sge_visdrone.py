# Table 1: SGE in CSMA's place.
_base_ = "yolov5s_visdrone.py"

model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type="SGE"), stages=(False, False, False, True))])
)
