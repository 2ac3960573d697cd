# YOLOv5n on MMYOLO's own mosaic at 640 pixels, with a schedule that suits a short run.
_base_ = "mmdet_smallobj::rfpn_csma/yolov5s_visdrone.py"

width = 0.25
model = dict(bbox_head=dict(loss_cls=dict(loss_weight=0.25)))

__load = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_bbox=True)]
train_dataloader = dict(
    batch_size=4,
    collate_fn=dict(type="yolov5_collate"),
    dataset=dict(
        pipeline=[
            *__load,
            dict(type="Mosaic", img_scale=(640, 640), pre_transform=__load),
            dict(
                type="YOLOv5RandomAffine",
                max_rotate_degree=0.0,
                max_shear_degree=0.0,
                scaling_ratio_range=(0.5, 1.5),
                border=(-320, -320),
            ),
            dict(type="RareDistortions"),
            dict(type="YOLOv5HSVRandomAug"),
            dict(type="mmdet.RandomFlip", prob=0.5),
            dict(type="mmdet.PackDetInputs"),
        ]
    ),
)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=3e-3, weight_decay=0.01))
default_hooks = dict(param_scheduler=dict(decay="linear", warmup_bias_lr=0.0))
custom_hooks = []
train_cfg = dict(val_interval=1000)
