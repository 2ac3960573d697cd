# The MANet paper's schedule: 250 epochs, with the rate divided by ten at 150 and at 200.
_base_ = "../runtime.py"

train_cfg = dict(type="ProgressLoop", max_epochs=250, val_interval=10)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="SGD", lr=1e-3, momentum=0.9, weight_decay=5e-4)
)
default_hooks = dict(
    param_scheduler=dict(
        type="ProgressScheduleHook",
        decay="step",
        milestones=[150 / 250, 200 / 250],
        warmup=2 / 250,
        warmup_lr=1e-6,  # the paper warms up "at" the base rate, which would be no warm-up
    )
)
auto_scale_lr = dict(enable=False, base_batch_size=32)
