# Method 6 with C3 nodes, which keep the stock neck's size.
_base_ = "yolov5s_rfpn_cem_csma_visdrone.py"

model = dict(neck=dict(node="c3"))
