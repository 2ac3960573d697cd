"""Gives MMDetection's and MMYOLO's own configs what ours state for themselves."""

from mmengine import Config

from ..core.config_tree import kind

_SAME_AS_BEST_PTH = ("auto", "coco/bbox_mAP")


def adopt(cfg: Config) -> None:
    """A resolved config then saves, stops and resumes as ours do, and has a fixed seed."""
    cfg.setdefault("runner_type", "SmallObjRunner")
    cfg.randomness = {"seed": 0, **cfg.get("randomness", {})}
    if cfg.get("channels_last") is None:  # some of mmdet's models need torch's default layout
        cfg.channels_last = cfg.get("default_scope") == "mmyolo"

    loop = cfg.get("train_cfg") or {}
    if kind(loop) == "EpochBasedTrainLoop" or loop.get("by_epoch"):
        loop.pop("by_epoch", None)
        loop["type"] = "ProgressLoop"
        loader = cfg.train_dataloader
        # mmdet's batch samplers ask their sampler for the dataset, which ours does not keep.
        if kind(loader.sampler) == "DefaultSampler" and not loader.get("batch_sampler"):
            loader.sampler.type = "SeededSampler"

    saving = (cfg.get("default_hooks") or {}).get("checkpoint") or {}
    if saving.get("save_best") in _SAME_AS_BEST_PTH:
        saving["save_best"] = None
