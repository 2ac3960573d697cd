# An overlay that shrinks every row to a ResNet-18 SSD, which a CPU can train in hours.
epochs = 8

model = dict(
    pretrained="timm/resnet18.a1_in1k",
    backbone=dict(
        depth=18,
        frozen_stages=2,
        # The last three stages, at ImageNet's own strides, are the levels 38², 19² and 10². The
        # paper's dilated last stage at 19² would nearly double the cost of a step.
        strides=(1, 2, 2, 2),
        dilations=(1, 1, 1, 1),
        out_indices=(1, 2, 3),
    ),
    neck=dict(
        in_channels=(128, 256, 512),
        out_channels=(128, 256, 512, 256, 256, 256),
        level_strides=(2, 2, 1),
    ),
    # With mmdet's larger weights, the first class loss on these features is three times chance's.
    bbox_head=dict(init_cfg=dict(type="Normal", layer="Conv2d", std=0.001)),
)

# So short a run learns too little with the paper's SGD, or from images shrunk to a quarter.
optim_wrapper = dict(
    type="BFloat16OptimWrapper",
    constructor="KernelDecayConstructor",
    optimizer=dict(_delete_=True, type="ConvMuon", lr=3e-3, rms=0.08, weight_decay=0.02),
)
default_hooks = dict(param_scheduler=dict(decay="linear", warmup=0.025))
train_dataloader = dict(batch_size=16, dataset=dict(pipeline={"2": dict(ratio_range=(1, 2))}))
train_cfg = dict(val_interval=2)
