# Table 2: SSD512 on VGG-16.
_base_ = "ssd300_vgg16_voc.py"

model = dict(input_size=512)
_base_.train_dataloader.dataset.pipeline[4].scale = (512, 512)
_base_.val_dataloader.dataset.pipeline[1].scale = (512, 512)
_base_.test_dataloader.dataset.pipeline[1].scale = (512, 512)
_base_.tta_pipeline[1].scale = (512, 512)
train_dataloader = dict(batch_size=6)  # on each of two devices
auto_scale_lr = dict(base_batch_size=12)
