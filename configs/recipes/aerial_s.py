# The same recipe at YOLOv5s's width.
_base_ = "aerial_n.py"

import torch  # noqa: E402 (above `_base_`, mmengine would take this for another kind of config)

# A GPU affords larger crops and batches. On a CPU they would leave a run few steps.
__crop, __batch = (384, 32) if torch.cuda.is_available() else (256, 12)

fit = _base_.fit
model = dict(
    tiling=dict(crop=__crop),
    backbone=dict(widen_factor=0.5),
    neck=dict(widen_factor=0.5),
    bbox_head=dict(head_module=dict(widen_factor=0.5)),
)
_base_.train_dataloader.dataset.pipeline[0].size = __crop
train_dataloader = dict(batch_size=__batch, sampler=dict(repeats=8))
optim_wrapper = dict(optimizer=dict(lr=8e-3))
train_cfg = dict(max_epochs=100)
