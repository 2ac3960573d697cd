# Table 3, Method 1.
_base_ = "yolov5s_visdrone.py"

model = dict(neck=dict(_delete_=True, type="RFPN", widen_factor=0.5, node="separable"))
