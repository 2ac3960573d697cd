# `smallobj demo`: the R-FPN paper's full model, narrow, on small synthetic scenes.
_base_ = "rfpn_csma/yolov5s_rfpn_cem_csma_visdrone.py"

model = dict(
    backbone=dict(widen_factor=0.25),
    neck=dict(widen_factor=0.25),
    bbox_head=dict(
        head_module=dict(widen_factor=0.25),
        # A short run needs stronger class and objectness losses than YOLOv5's scaling gives.
        loss_cls=dict(loss_weight=0.5),
        loss_obj=dict(loss_weight=1.0),
    ),
    test_cfg=dict(nms_pre=3000, nms=dict(iou_threshold=0.45)),
)
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(
                type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]
            ),
            dict(type="mmdet.PackDetInputs"),
        ]
    )
)
for __loader in (_base_.val_dataloader, _base_.test_dataloader):
    for __resize in __loader.dataset.pipeline[1:3]:
        __resize.scale = (160, 160)
for __view, __side in zip(_base_.tta_pipeline[1].transforms[1], (64, 160, 256), strict=True):
    for __resize in __view.transforms:
        __resize.scale = (__side, __side)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=5e-3, weight_decay=0.01))
train_cfg = dict(val_interval=100)
default_hooks = dict(
    param_scheduler=dict(decay="linear", warmup_bias_lr=0.0), logger=dict(interval=50)
)
