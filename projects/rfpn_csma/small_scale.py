# An overlay that shrinks the tables to minutes a run on a CPU: nano width, on crops. Every row
# takes its backbone from --load-from, and starts its neck and head fresh.
width = 0.25
crops = True
epochs = 2
load_only = "backbone"

# So short a run learns too little with the paper's SGD and YOLOv5's weak class loss.
model = dict(bbox_head=dict(loss_cls=dict(loss_weight=0.25)), test_cfg=dict(score_thr=0.005))
optim_wrapper = dict(
    type="BFloat16OptimWrapper",
    optimizer=dict(_delete_=True, type="ConvMuon", lr=8e-3, rms=0.08, weight_decay=0.02),
)
default_hooks = dict(param_scheduler=dict(decay="linear", warmup_bias_lr=0.0))
custom_hooks = []
train_dataloader = dict(batch_size=12, sampler=dict(repeats=10))
train_cfg = dict(val_interval=1)
val_dataloader = dict(dataset=dict(indices=12))  # for the curves only: the test takes every image
