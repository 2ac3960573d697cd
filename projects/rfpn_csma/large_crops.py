# The small-scale overlay for 1,616 training images and a GPU, with 2,424 steps. Crops of 512 pixels
# give CEM a 16×16 map, which dilation 12 can reach.
_base_ = "small_scale.py"

input_size = 512
epochs = 3
train_dataloader = dict(batch_size=8, num_workers=2, sampler=dict(repeats=4))
train_cfg = dict(val_interval=3)
env_cfg = dict(cudnn_benchmark=False)  # so short a run would not win back the tuning's time

# `input_size` multiplies this by four, which suits larger objects. A larger crop only has more.
model = dict(bbox_head=dict(loss_obj=dict(loss_weight=0.25)))
