# Table 3, Method 4.
_base_ = "yolov5s_rfpn_visdrone.py"

model = dict(neck=dict(cem=dict(type="CEM")))
