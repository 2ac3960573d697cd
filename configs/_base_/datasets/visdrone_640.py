# YOLOv5's mosaic at 640 pixels.
# Names that start with two underscores stay out of the config.
__load = [dict(type="LoadImageBGR"), dict(type="LoadAnnotations", with_bbox=True)]
__meta = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "pad_param")
__letterbox = {
    size: [
        dict(type="YOLOv5KeepRatioResize", scale=(size, size)),
        dict(
            type="LetterResize",
            scale=(size, size),
            allow_scale_up=False,
            use_mini_pad=True,
            pad_val=dict(img=114),
        ),
    ]
    for size in (320, 640, 960)
}

train_dataloader = dict(
    batch_size=16,  # on each of two devices
    num_workers=8,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type="SeededSampler", shuffle=True),
    collate_fn=dict(type="channels_last_collate"),
    dataset=dict(
        type="VisDroneDataset",
        data_root="data/VisDrone",
        split="train",
        pipeline=[
            dict(type="FastMosaic", size=640),
            dict(type="RareDistortions"),
            dict(type="FastHSV"),
            dict(type="PackChannelsLast"),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,  # so that no image is padded to another's shape
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="VisDroneDataset",
        data_root="data/VisDrone",
        split="val",
        test_mode=True,
        pipeline=[
            __load[0],
            *__letterbox[640],
            __load[1],
            dict(type="mmdet.PackDetInputs", meta_keys=__meta),
        ],
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="VisDroneMetric")
test_evaluator = val_evaluator

# The flip comes before the padding, which may be uneven, so that it can be undone exactly.
tta_pipeline = [
    __load[0],
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="mmdet.RandomFlip", prob=prob) for prob in (0.0, 1.0)],
            [dict(type="Compose", transforms=steps) for steps in __letterbox.values()],
            [__load[1]],
            [dict(type="mmdet.PackDetInputs", meta_keys=(*__meta, "flip", "flip_direction"))],
        ],
    ),
]
