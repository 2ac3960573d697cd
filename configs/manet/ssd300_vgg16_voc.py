# Table 2: SSD300 on VGG-16, with mmdet's backbone and extra levels.
_base_ = "ssd300_r50_voc.py"

model = dict(
    pretrained="timm/vgg16.tv_in1k",
    backbone=dict(_delete_=True, type="SSDVGG", depth=16),
    neck=dict(type="SSDNeck", in_channels=(512, 1024), l2_norm_scale=20),
)
