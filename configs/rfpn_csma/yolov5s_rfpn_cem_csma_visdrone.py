# Table 3, Method 6: the paper's full model.
_base_ = "yolov5s_rfpn_cem_visdrone.py"

model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type="CSMA"), stages=(False, False, False, True))])
)
