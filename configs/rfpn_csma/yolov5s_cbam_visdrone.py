# Table 1: CBAM in CSMA's place.
_base_ = "yolov5s_visdrone.py"

model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type="CBAM"), stages=(False, False, False, True))])
)
