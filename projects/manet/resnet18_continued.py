# An overlay for rows that all go on from one plain SSD, which --load-from names. α starts at 0, so
# every row starts as that SSD. The backbone stays fixed, which nearly halves the cost of a step.
_base_ = "resnet18.py"

epochs = 1
model = dict(backbone=dict(frozen_stages=4))
# The first run's rate would undo more of the trained layers than so short a run wins back, and most
# in (b), where three copies of a kernel move together. Only the fusion is new, so only it is fast.
optim_wrapper = dict(
    optimizer=dict(lr=1.5e-4), paramwise_cfg=dict(custom_keys=dict(fusion=dict(lr_mult=60)))
)
train_dataloader = dict(batch_size=8, dataset=dict(indices=2000))
val_dataloader = dict(dataset=dict(indices=16))  # for the curves only: the test takes every image
