# `SSD` derives the extra levels, the anchors and the head's widths from `input_size`.
default_scope = "mmdet"
model = dict(
    type="SSD",
    input_size=300,
    pretrained="timm/resnet50.tv_in1k",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        non_blocking=True,
    ),
    backbone=dict(
        type="ResNet",
        depth=50,
        strides=(1, 2, 2, 1),  # conv5 stays at stride 16
        dilations=(1, 1, 1, 2),
        out_indices=(1, 3),
        norm_eval=False,
    ),
    neck=dict(type="ResidualExtras", in_channels=(512, 2048)),
    bbox_head=dict(
        type="BatchedSSDHead",
        num_classes=20,
        anchor_generator=dict(type="SSDAnchorGenerator", scale_major=False),
        bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
    ),
    train_cfg=dict(
        assigner=dict(
            type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, gt_max_assign_all=False
        ),
        smoothl1_beta=1.0,
        neg_pos_ratio=3,
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=1000,
        score_thr=0.02,
        min_bbox_size=0,
        nms=dict(type="nms", iou_threshold=0.45),
        max_per_img=200,
    ),
)
tta_model = dict(
    type="DetTTAModel", tta_cfg=dict(nms=dict(type="nms", iou_threshold=0.45), max_per_img=200)
)
