# The R-FPN paper's 200 epochs, SGD, warm-up and cosine. What it leaves open is MMYOLO's default.
_base_ = "../runtime.py"

train_cfg = dict(type="ProgressLoop", max_epochs=200, val_interval=10)
optim_wrapper = dict(
    type="OptimWrapper",
    constructor="KernelDecayConstructor",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.937, weight_decay=5e-4, nesterov=True),
)
default_hooks = dict(
    param_scheduler=dict(
        type="ProgressScheduleHook",
        decay="cosine",
        final_factor=0.01,
        warmup=0.025,  # MMYOLO's 1,000 steps, of the 40,600 on all of VisDrone
        warmup_bias_lr=0.1,
        warmup_momentum=0.8,
    )
)
custom_hooks = [
    dict(type="EMAHook", ema_type="FusedEMA", momentum=1e-4, update_buffers=True, priority=49)
]
auto_scale_lr = dict(enable=False, base_batch_size=32)
