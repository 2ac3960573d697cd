# An overlay for rows that all go on from one plain SSD, which --load-from names. α starts at 0, so
# every row starts as that SSD.
_base_ = "resnet18.py"

epochs = 2
train_dataloader = dict(num_workers=3)
val_dataloader = dict(dataset=dict(indices=16))  # for the curves only: the test takes every image
env_cfg = dict(cudnn_benchmark=False)  # so short a run would not win back the tuning's time
