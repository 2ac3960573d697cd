# Table 2: MANet320 on ResNet-101.
_base_ = "ssd320_r101_voc.py"

model = dict(fusion=dict(type="MANetNeck", variant="c"))
