# Table 2: MANet512 on ResNet-101.
_base_ = "ssd512_r101_voc.py"

model = dict(fusion=dict(type="MANetNeck", variant="c"))
