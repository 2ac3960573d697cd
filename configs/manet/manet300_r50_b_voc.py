# Table 3: MANet (b).
_base_ = "ssd300_r50_voc.py"

model = dict(fusion=dict(type="MANetNeck", variant="b"))
