# Table 2: the control for MANet300 on ResNet-101.
_base_ = "ssd300_r50_voc.py"

model = dict(pretrained="timm/resnet101.tv_in1k", backbone=dict(depth=101))
