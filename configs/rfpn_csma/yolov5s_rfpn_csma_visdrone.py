# Table 3, Method 5.
_base_ = "yolov5s_rfpn_visdrone.py"

model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type="CSMA"), stages=(False, False, False, True))])
)
