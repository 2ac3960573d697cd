# Table 3: MANet (c), which is also the last row of Table 4.
_base_ = "ssd300_r50_voc.py"

model = dict(fusion=dict(type="MANetNeck", variant="c"))
