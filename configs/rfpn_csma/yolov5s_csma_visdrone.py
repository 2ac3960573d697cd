# Table 3, Method 3, and the last row of Table 1.
_base_ = "yolov5s_visdrone.py"

model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type="CSMA"), stages=(False, False, False, True))])
)
