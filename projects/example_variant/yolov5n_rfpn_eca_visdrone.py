# R-FPN at nano width, with a plugin of your own.
_base_ = "mmdet_smallobj::rfpn_csma/yolov5s_rfpn_visdrone.py"

# This replaces the base's list, so it names ours again. eca.py lies beside this file.
custom_imports = dict(imports=["mmdet_smallobj.register", "eca"])

width = 0.25
model = dict(backbone=dict(plugins=[dict(cfg=dict(type="ECA"), stages=(False, True, True, True))]))
