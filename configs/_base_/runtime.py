custom_imports = dict(imports=["mmdet_smallobj.register"])
runner_type = "SmallObjRunner"
channels_last = True
cuda_graph = False  # True replays the backbone and the neck on a GPU, which is untested
load_only = None  # such as "backbone", to leave the rest of `load_from` unused
randomness = dict(seed=0)

val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=10, ignore_last=False),
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=3),
    visualization=dict(type="mmdet.DetVisualizationHook"),
)
log_processor = dict(type="LogProcessor", window_size=50)
visualizer = dict(
    type="mmdet.DetLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")]
)
env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)
