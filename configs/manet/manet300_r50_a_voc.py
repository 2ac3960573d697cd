# Table 3: MANet (a).
_base_ = "ssd300_r50_voc.py"

model = dict(fusion=dict(type="MANetNeck", variant="a"))
