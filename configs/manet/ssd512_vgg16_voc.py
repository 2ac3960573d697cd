# Table 2: SSD512 on VGG-16.
_base_ = "ssd300_vgg16_voc.py"

input_size = 512
train_dataloader = dict(batch_size=6)  # on each of two devices
auto_scale_lr = dict(base_batch_size=12)
