# VOC07+12 trainval with SSD's augmentation, validated on a fifth of that, and tested on VOC07.
# Names that start with two underscores stay out of the config.
__load = [dict(type="LoadImageBGR"), dict(type="LoadAnnotations", with_bbox=True)]
__resize = dict(type="Resize", scale=(300, 300), keep_ratio=False)

train_dataloader = dict(
    batch_size=16,  # on each of two devices
    num_workers=8,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type="SeededSampler", shuffle=True),
    collate_fn=dict(type="default_collate"),  # one tensor, as all images have one size
    dataset=dict(
        type="VOCDevkitDataset",
        data_root="data/VOCdevkit",
        split="trainval:kept-by-name",
        pipeline=[
            *__load,
            dict(type="Expand", mean=(123.675, 116.28, 103.53), to_rgb=True, ratio_range=(1, 4)),
            dict(type="MinIoURandomCrop", min_ious=(0.1, 0.3, 0.5, 0.7, 0.9), min_crop_size=0.3),
            __resize,
            dict(type="RandomFlip", prob=0.5),
            dict(type="PhotoMetricDistortion"),
            dict(type="PackDetInputs"),
        ],
    ),
)
val_dataloader, test_dataloader = (
    dict(
        batch_size=8,
        num_workers=2,
        sampler=dict(type="DefaultSampler", shuffle=False),
        dataset=dict(
            type="VOCDevkitDataset",
            data_root="data/VOCdevkit",
            split=split,
            test_mode=True,
            pipeline=[__load[0], __resize, __load[1], dict(type="PackDetInputs")],
        ),
    )
    for split in ("trainval:held-out-by-name", "test")
)
val_evaluator = dict(type="VOC07Metric")
test_evaluator = val_evaluator

tta_pipeline = [
    __load[0],
    __resize,
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="RandomFlip", prob=prob) for prob in (0.0, 1.0)],
            [__load[1]],
            [dict(type="PackDetInputs")],
        ],
    ),
]
