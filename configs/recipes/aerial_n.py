# Our nano detector for aerial images: trained on crops, and run on whole frames.
_base_ = [
    "../_base_/models/yolov5s.py",
    "../_base_/datasets/visdrone_crops.py",
    "../_base_/runtime.py",
]

import torch  # noqa: E402 (above `_base_`, mmengine would take this for another kind of config)

# A GPU would spend a step of 12 crops waiting for launches. The rate grows as the batch's root.
__batch, __rate = (48, 16e-3) if torch.cuda.is_available() else (12, 8e-3)

# These follow the data, unless you set them.
fit = ("zoom", "crop", "turns", "repeats", "epochs", "mined")
model = dict(
    type="TiledDetector",
    tiling=dict(zoom=1.0),
    backbone=dict(widen_factor=0.25, out_indices=(1, 2, 3, 4)),
    neck=dict(type="AerialNeck", widen_factor=0.25),
    bbox_head=dict(
        _delete_=True,
        type="AerialHead",
        head_module=dict(
            type="AerialHeadModule",
            num_classes=10,
            in_channels=[128, 256, 512],
            featmap_strides=(4, 8, 16),
            widen_factor=0.25,
        ),
        loss_cls=dict(type="DenseQualityFocalLoss", beta=1.0),
        loss_bbox=dict(type="PairedGIoULoss", loss_weight=2.0),
    ),
    test_cfg=dict(score_thr=0.02, nms=dict(iou_threshold=0.6)),
)
_base_.train_dataloader.dataset.pipeline[0].nine = 0.7
train_dataloader = dict(batch_size=__batch)
train_cfg = dict(type="ProgressLoop", max_epochs=50, val_interval=10)
optim_wrapper = dict(
    type="BFloat16OptimWrapper",
    constructor="KernelDecayConstructor",
    optimizer=dict(type="ConvMuon", lr=__rate, rms=0.04, weight_decay=0.02),
)
default_hooks = dict(
    param_scheduler=dict(type="ProgressScheduleHook", decay="linear", warmup=0.025)
)
