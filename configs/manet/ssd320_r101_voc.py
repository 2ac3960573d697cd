# Table 2: the control for MANet320.
_base_ = "ssd300_r101_voc.py"

model = dict(input_size=320)
_base_.train_dataloader.dataset.pipeline[4].scale = (320, 320)
_base_.val_dataloader.dataset.pipeline[1].scale = (320, 320)
_base_.test_dataloader.dataset.pipeline[1].scale = (320, 320)
_base_.tta_pipeline[1].scale = (320, 320)
