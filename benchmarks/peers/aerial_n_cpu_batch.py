# aerial_n with the batch and the rate that it has on a CPU, where they were tuned.
_base_ = "mmdet_smallobj::recipes/aerial_n.py"

train_dataloader = dict(batch_size=12)
optim_wrapper = dict(optimizer=dict(lr=8e-3))
