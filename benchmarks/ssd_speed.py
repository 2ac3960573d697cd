"""Images per second at batch 1 with NMS, for each MANet beside its plain SSD, and the loss's cost.

Post-processing depends on what is detected. So that all rows see the same, realistic load, each
network runs with random weights, and its head then decodes the outputs that a trained 300-pixel
checkpoint gives for the image, resized to its own maps.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS, init_default_scope
from timing import DEVICE, machine, median_ms

from mmdet_smallobj import register  # noqa: F401
from mmdet_smallobj.engine import checkpoint
from mmdet_smallobj.engine.config import read_config, resolve
from mmdet_smallobj.experiments.cost import build_model, input_side

PAIRS = [
    ("ssd300_r50_voc", "manet300_r50_c_voc"),
    ("ssd300_vgg16_voc", "manet300_vgg16_voc"),
    *((f"ssd{size}_r101_voc", f"manet{size}_r101_voc") for size in (300, 320, 512)),
]


def batches(model, data, stage, count, size):
    cfg = resolve(read_config("manet300_r50_c_voc", {"data": str(data)}))
    dataset = DATASETS.build(cfg[f"{stage}_dataloader"].dataset)
    for start in range(0, count * size, size):
        batch = pseudo_collate([dataset[i] for i in range(start, start + size)])
        yield model.data_preprocessor(batch, stage == "train")


def fitted(outputs, model, size):
    """Trained head outputs on the maps of `model`. A seventh level repeats the fourth."""
    sides = [y.shape[2:] for y in model(torch.zeros(1, 3, size, size, device=DEVICE))[0]]
    order = [0, 1, 2, 3, 4, 5] if len(sides) == 6 else [0, 1, 2, 3, 3, 4, 5]
    pairs = list(zip(order, sides, strict=True))
    return [[[F.interpolate(kind[i], side) for i, side in pairs] for kind in o] for o in outputs]


@torch.inference_mode()
def inference(trained, data, pairs):
    samples = list(batches(trained, data, "test", count=8, size=1))
    metas = [[sample["data_samples"][0].metainfo] for sample in samples]
    outputs = [trained(sample["inputs"]) for sample in samples]
    print("| Config | Network, ms | Decoding and NMS, ms | Images/s |")
    for pair in pairs:
        calls = {}
        for name in pair:
            rival = resolve(read_config(name))
            model, size = build_model(rival).eval(), input_side(rival)
            model.to(DEVICE, memory_format=torch.channels_last)
            x, maps = F.interpolate(samples[0]["inputs"], size), fitted(outputs, model, size)
            calls[name, "network"] = lambda model=model, x=x: model(x)
            calls[name, "post"] = lambda head=model.bbox_head, maps=maps: [
                head.predict_by_feat(*o, batch_img_metas=meta, rescale=True)
                for o, meta in zip(maps, metas, strict=True)
            ]
        ms = median_ms(calls, rounds=5)
        for name in pair:
            network, post = ms[name, "network"], ms[name, "post"] / len(samples)
            print(f"| {name} | {network:.0f} | {post:.1f} | {1000 / (network + post):.2f} |")


def training(model, data):
    (batch,) = batches(model.train(), data, "train", count=1, size=4)
    labels = [sample.gt_instances for sample in batch["data_samples"]]
    metas = [sample.metainfo for sample in batch["data_samples"]]
    outputs = [[y.detach().requires_grad_() for y in kind] for kind in model(batch["inputs"])]

    def loss(outputs):
        model.parse_losses(model.bbox_head.loss_by_feat(*outputs, labels, metas))[0].backward()

    calls = {"loss": lambda: loss(outputs), "step": lambda: loss(model(batch["inputs"]))}
    ms = median_ms(calls, rounds=3)
    print(f"Batch 4: assignment and loss take {ms['loss']:.0f} of a step's {ms['step']:.0f} ms.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a trained manet300 or ssd300")
    parser.add_argument("data", type=Path, help="a VOCdevkit")
    parser.add_argument("--pairs", type=int, help="time only the first few")
    args = parser.parse_args()
    init_default_scope("mmdet")
    saved = checkpoint.load(args.checkpoint)
    trained = build_model(Config(saved["inference"])).to(DEVICE)
    trained.eval()  # mmdet's modules do not all return themselves
    trained.load_state_dict(saved["state_dict"])
    print(machine())
    inference(trained, args.data, PAIRS[: args.pairs])
    training(trained, args.data)
