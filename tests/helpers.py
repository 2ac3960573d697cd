from pathlib import Path

import numpy as np
import torch

from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.records import Record

REPO = Path(__file__).resolve().parents[1]
# Result files round a box to 0.01 pixels, which can cost one of the scenes' 53 objects its match at
# one IoU. That is worth up to about this much AP.
ONE_MATCH = 0.4
TINY = {"width": 0.125, "input_size": 96, "train_dataloader.batch_size": 8}


def as_options(settings):
    return ["--cfg-options", *(f"{key}={value}" for key, value in settings.items())]


def perturb(module):
    """Move parameters that start at one constant, such as offsets, gates and α."""
    with torch.no_grad():
        for parameter in module.parameters():
            if (parameter == parameter.flatten()[0]).all():
                parameter.add_(0.1 * torch.randn_like(parameter))
    return module


def voc_xml(objects):
    template = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
        "<ymax>{}</ymax></bndbox><difficult>{}</difficult></object>\n"
    )
    return f"<annotation>\n{''.join(template.format(*item) for item in objects)}</annotation>"


def random_scenes(seed, images=6, classes=3, objects=25, guesses=60):
    """Crowded whole-pixel labels, and detections that are mostly near misses of them."""
    rng = np.random.default_rng(seed)
    records, results = [], []
    for index in range(images):
        corner = rng.integers(0, 120, (rng.integers(1, objects), 2))
        sides = rng.integers(4, rng.choice([20, 140]), corner.shape)
        boxes = np.hstack([corner, corner + sides]).astype(float)
        labels = rng.integers(classes, size=len(boxes))
        records.append(Record(str(index), None, None, boxes, labels, rng.random(len(boxes)) < 0.15))
        picks = rng.integers(len(boxes), size=rng.integers(guesses))
        guessed = np.where(rng.random(len(picks)) < 0.8, labels[picks], 0)
        moved = boxes[picks] + rng.integers(-1, 2, (len(picks), 4))
        results.append(Detections(moved, rng.random(len(picks)), guessed))
    return records, results
