# MMYOLO's YOLOv5s-v6.1 with ten classes. Anchors, BN and SiLU are its classes' defaults.
default_scope = "mmyolo"
model = dict(
    type="YOLODetector",
    use_syncbn=False,  # 16 images a device are enough, and SyncBN meets twice for each layer
    data_preprocessor=dict(
        type="YOLOv5DetDataPreprocessor", mean=[0.0] * 3, std=[255.0] * 3, bgr_to_rgb=True
    ),
    backbone=dict(type="YOLOv5CSPDarknet", deepen_factor=0.33, widen_factor=0.5),
    neck=dict(
        type="YOLOv5PAFPN",
        deepen_factor=0.33,
        widen_factor=0.5,
        in_channels=[256, 512, 1024],
        out_channels=[256, 512, 1024],
        num_csp_blocks=3,
    ),
    bbox_head=dict(
        type="YOLOv5Head",
        head_module=dict(
            type="YOLOv5HeadModule", num_classes=10, in_channels=[256, 512, 1024], widen_factor=0.5
        ),
        # YOLOv5 scales the first weight with the class count and the second with the input's area.
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True, loss_weight=0.5 * 10 / 80),
        loss_obj=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True, loss_weight=1.0),
    ),
    test_cfg=dict(
        multi_label=True,
        nms_pre=30000,
        score_thr=0.001,
        nms=dict(type="nms", iou_threshold=0.65),
        max_per_img=500,  # what VisDrone scores; the stock 300 cuts dense scenes short
    ),
)
tta_model = dict(
    type="mmdet.DetTTAModel",
    tta_cfg=dict(nms=dict(type="nms", iou_threshold=0.65), max_per_img=500),
)
