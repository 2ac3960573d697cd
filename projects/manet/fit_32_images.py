# A check that anchors, loss, decoding and metric agree: learn 32 images, and score the same 32.
_base_ = "mmdet_smallobj::manet/manet300_r50_c_voc.py"

epochs = 18
train_cfg = dict(val_interval=6)
train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        split="trainval",
        indices=32,
        pipeline=[  # no augmentation
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="Resize", scale=(300, 300), keep_ratio=False),
            dict(type="PackDetInputs"),
        ],
    ),
)
val_dataloader = dict(dataset=dict(split="trainval", indices=32))
test_dataloader = val_dataloader
