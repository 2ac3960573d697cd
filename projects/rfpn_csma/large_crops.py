# The small-scale overlay for 1,616 training images, with about three times the steps. Three crops
# of 512 pixels cost what twelve of 256 do, and give CEM a 16×16 map, which dilation 12 can reach.
_base_ = "small_scale.py"

input_size = 512
epochs = 4
train_dataloader = dict(batch_size=3, sampler=dict(repeats=1))
train_cfg = dict(val_interval=2)

# `input_size` multiplies this by four, which suits larger objects. A larger crop only has more.
model = dict(bbox_head=dict(loss_obj=dict(loss_weight=0.25)))
