# `smallobj test CHECKPOINT` fills this in from the checkpoint and from --data.
_base_ = "runtime.py"

default_scope = None
model = dict()
channels_last = None  # left to the model's scope

val_cfg = None
test_dataloader = dict(
    batch_size=1,  # so that no image is padded to another's shape
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="DetectionDataset", split="val", test_mode=True, pipeline=None),
)
test_evaluator = dict(type="DenseCocoMetric")
