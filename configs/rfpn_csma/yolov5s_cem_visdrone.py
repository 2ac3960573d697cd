# Table 3, Method 2.
_base_ = "yolov5s_visdrone.py"

model = dict(neck=dict(type="CEMPAFPN", cem=dict(type="CEM")))
