# Crops for training, and whole frames for testing, both at the frames' own resolution.
_base_ = "visdrone_640.py"

__load = [dict(type="LoadImageBGR"), dict(type="LoadAnnotations", with_bbox=True)]

train_dataloader = dict(
    sampler=dict(repeats=16),  # about each frame's pixels once an epoch
    dataset=dict(
        pipeline=[
            dict(type="ObjectCrops", size=256),
            dict(type="FastHSV", saturation_delta=0.4, value_delta=0.3),
            dict(type="PackChannelsLast"),
        ]
    ),
)
val_dataloader = dict(dataset=dict(pipeline=[*__load, dict(type="PackChannelsLast")]))
test_dataloader = val_dataloader

tta_pipeline = [
    __load[0],
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="mmdet.RandomFlip", prob=prob) for prob in (0.0, 1.0)],
            [dict(type="mmdet.Resize", scale_factor=zoom) for zoom in (1.0, 1.3)],
            [__load[1]],
            [dict(type="PackChannelsLast")],
        ],
    ),
]
