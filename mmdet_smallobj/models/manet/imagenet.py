"""Loads ImageNet classifiers into SSD's backbones: whole, or not at all."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...compat import safe_load
from ...errors import UserError
from ..backbones import downloading
from ..weights import unfit_tensors

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.pth)(?<!\.pt)(?<!\.bin)(?<!\.safetensors)")
_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_CAFFE = (123.675, 116.28, 103.53), (1.0, 1.0, 1.0)


def load_imagenet_weights(backbone: nn.Module, source: str, preprocessor: Any) -> None:
    """Fill every tensor of `backbone` from a timm name or a file, and check the input scaling."""
    if _HUB_NAME.fullmatch(source) and not Path(source).exists():
        weights, normalisation = _from_timm(source)
    else:
        checkpoint = safe_load.load(source)
        named = checkpoint.get("state_dict", checkpoint).items()
        weights = {re.sub(r"^(module\.)?(backbone\.)?", "", k): v for k, v in named}
        normalisation = _CAFFE if _is_caffe(weights) else _IMAGENET
    weights |= _vgg_classifier_as_convolutions(weights)

    wanted = {k for k, v in backbone.state_dict().items() if v.ndim}
    unfit = unfit_tensors(backbone, weights)
    # A deeper ResNet holds every tensor of a shallower one.
    unfit += [k for k, v in weights.items() if k.startswith("layer") and v.ndim and k not in wanted]
    if unfit:
        raise UserError(
            f"{source} does not fit this {type(backbone).__name__}: {len(unfit)} tensors are "
            f"missing, spare or of another shape, such as {unfit[0]}. Set model.pretrained to "
            "weights of the same architecture, under torchvision's or timm's names."
        )
    _check_normalisation(source, normalisation, preprocessor)
    backbone.load_state_dict({k: weights[k] for k in wanted}, strict=False)


def _from_timm(name: str) -> tuple[dict[str, Tensor], Any]:
    import timm

    cure = "Name a file with `--cfg-options model.pretrained=FILE`, or set model.pretrained=None."
    with downloading(name, cure):
        classifier: Any = timm.create_model(f"hf-hub:{name}", pretrained=True)
    stated = [classifier.pretrained_cfg[key] for key in ("mean", "std")]
    return classifier.state_dict(), [[round(255 * v, 3) for v in values] for values in stated]


def _is_caffe(weights: dict[str, Tensor]) -> bool:
    """Whether the weights were trained on pixels that were not divided by their deviation.

    A ResNet's first BN records the variance of what came in, which is then 58² times larger. A VGG
    whose fc6 is already a convolution comes from Caffe SSD.
    """
    if {"conv1.weight", "bn1.running_var"} <= weights.keys():
        gain = weights["conv1.weight"].square().sum()
        return bool(weights["bn1.running_var"].sum() > 200 * gain)
    return "features.31.weight" in weights


def _vgg_classifier_as_convolutions(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """SSD's conv6 and conv7: every fourth unit of fc6 and fc7, and 3×3 of fc6's 7×7 taps."""
    for fc6, fc7 in (("classifier.0", "classifier.3"), ("pre_logits.fc1", "pre_logits.fc2")):
        if f"{fc7}.weight" in weights and weights[f"{fc7}.weight"].numel() == 4096**2:
            return {
                "features.31.weight": weights[f"{fc6}.weight"].view(-1, 512, 7, 7)[
                    ::4, :, ::3, ::3
                ],
                "features.31.bias": weights[f"{fc6}.bias"][::4],
                "features.33.weight": weights[f"{fc7}.weight"].view(-1, 4096, 1, 1)[::4, ::4],
                "features.33.bias": weights[f"{fc7}.bias"][::4],
            }
    return {}


def _check_normalisation(source: str, normalisation: Any, preprocessor: Any) -> None:
    wanted = torch.tensor(normalisation)
    given = torch.stack([preprocessor.mean, preprocessor.std]).view(2, 3).cpu()
    # Sorted, because a BGR model lists the same numbers the other way round.
    if not torch.allclose(wanted.sort().values, given.sort().values, atol=0.5):
        mean, std = (",".join(map(str, values)) for values in normalisation)
        raise UserError(
            f"{source} was trained on inputs that are normalised differently. Add `--cfg-options "
            f"model.data_preprocessor.mean={mean} model.data_preprocessor.std={std}`. A Caffe "
            "ResNet needs that mean reversed, with bgr_to_rgb=False and backbone.style=caffe."
        )
