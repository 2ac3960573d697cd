# The same recipe at YOLOv5s's width, with the larger crops and batches that a GPU affords.
_base_ = "aerial_n.py"

fit = _base_.fit
model = dict(
    tiling=dict(crop=384),
    backbone=dict(widen_factor=0.5),
    neck=dict(widen_factor=0.5),
    bbox_head=dict(head_module=dict(widen_factor=0.5)),
)
_base_.train_dataloader.dataset.pipeline[0].size = 384
train_dataloader = dict(batch_size=32, sampler=dict(repeats=8))
optim_wrapper = dict(optimizer=dict(lr=8e-3))  # like the batch, the same on every device
train_cfg = dict(max_epochs=100)
