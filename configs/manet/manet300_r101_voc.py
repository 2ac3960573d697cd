# Table 2: MANet300 on ResNet-101.
_base_ = "ssd300_r101_voc.py"

model = dict(fusion=dict(type="MANetNeck", variant="c"))
