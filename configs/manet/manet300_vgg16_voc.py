# Table 2: MANet300 on VGG-16.
_base_ = "ssd300_vgg16_voc.py"

model = dict(fusion=dict(type="MANetNeck", variant="c"))
