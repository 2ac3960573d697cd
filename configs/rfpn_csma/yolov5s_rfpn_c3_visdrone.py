# Method 1 with C3 nodes, which keep the stock neck's size, so that only the fusion differs.
_base_ = "yolov5s_rfpn_visdrone.py"

model = dict(neck=dict(node="c3"))
