# The same recipe at YOLOv5s's width, with the larger crops and batches that a GPU affords.
_base_ = "aerial_n.py"

width = 0.5
input_size = 384

train_dataloader = dict(batch_size=32, sampler=dict(repeats=8))
train_cfg = dict(max_epochs=100)
