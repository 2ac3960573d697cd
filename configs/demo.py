# `smallobj demo`: the R-FPN paper's full model, narrow, on small synthetic scenes.
_base_ = "rfpn_csma/yolov5s_rfpn_cem_csma_visdrone.py"

width = 0.25
input_size = 160

model = dict(
    # A short run needs stronger class and objectness losses than YOLOv5's scaling gives.
    bbox_head=dict(loss_cls=dict(loss_weight=0.5), loss_obj=dict(loss_weight=16.0)),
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
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=5e-3, weight_decay=0.01))
train_cfg = dict(val_interval=100)
default_hooks = dict(
    param_scheduler=dict(decay="linear", warmup_bias_lr=0.0), logger=dict(interval=50)
)
