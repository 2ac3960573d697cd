"""Crops a second in one training step of aerial_n: in float32, in bfloat16, and compiled."""

import argparse
import time
from copy import deepcopy
from functools import partial

import torch
from mmengine import DefaultScope
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from timing import DEVICE, machine, median_ms

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.experiments.cost import build_model
from mmdet_smallobj.memory import reuse_freed_memory


def stepper(cfg, batch, wrapper: str, compiled: bool = False):
    model = build_model(cfg).to(DEVICE, memory_format=torch.channels_last).train()
    if compiled:  # the loss has shapes that change with the labels
        model.extract_feat = torch.compile(model.extract_feat)
    optimiser = build_optim_wrapper(model, {**cfg.optim_wrapper, "type": wrapper})
    return lambda: model.train_step(deepcopy(batch), optimiser)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="VisDrone, with its train split")
    parser.add_argument("--compile", action="store_true", help="which takes minutes")
    args = parser.parse_args()
    cfg = resolve(read_config("aerial_n", {"data": args.data}))
    cfg.train_dataloader.update(num_workers=0, persistent_workers=False, pin_memory=False)
    reuse_freed_memory()
    DefaultScope.get_instance("step", scope_name="mmyolo")
    make = partial(stepper, cfg, next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0))))
    steps = {"float32": make("OptimWrapper"), "bfloat16": make("BFloat16OptimWrapper")}
    print(machine())
    if args.compile:
        steps["compiled"], start = make("BFloat16OptimWrapper", compiled=True), time.perf_counter()
        steps["compiled"]()
        print(f"Compiling took {time.perf_counter() - start:.0f} s.")
    for name, ms in median_ms(steps, rounds=9).items():
        print(f"{name:<10}{1000 * cfg.train_dataloader.batch_size / ms:5.0f}")
