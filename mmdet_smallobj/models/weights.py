"""Compares saved weights with a model, and adapts them to it."""

from collections.abc import Sequence

from torch import Tensor, nn

# A head's output layers, and how many rows of each anchor come before and after its classes.
_OUTPUTS = {
    "YOLOv5HeadModule": ("convs_pred", 5, 0),
    "AerialHeadModule": ("classes", 0, 0),
    "SSDHead": ("cls_convs", 0, 1),
}


def unfit_tensors(model: nn.Module, weights: dict[str, Tensor]) -> list[str]:
    """The model's tensors that `weights` lacks or has in another shape. Counters don't matter."""
    wanted = model.state_dict().items()
    return [k for k, v in wanted if v.ndim and getattr(weights.get(k), "shape", None) != v.shape]


def carry_classes(
    model: nn.Module, weights: dict[str, Tensor], old: Sequence[str], new: Sequence[str]
) -> None:
    """Rewrite the output layers of `weights` for other classes, in place.

    The rows for boxes, objectness, background and classes of the same name are kept.
    """
    for prefix, module in model.named_modules():
        if type(module).__name__ not in _OUTPUTS:
            continue
        layers, before, after = _OUTPUTS[type(module).__name__]
        # YOLOv5 never trains a lone class's score, so that must stay at its first value of 1.
        lone = layers == "convs_pred" and len(new) == 1
        shared = [name for name in new if name in old and not lone]
        for name, fresh in getattr(module, layers).state_dict().items():
            key = f"{prefix}.{layers}.{name}"
            anchors, odd = divmod(len(fresh) if fresh.ndim else 1, before + len(new) + after)
            shape = (anchors * (before + len(old) + after), *fresh.shape[1:])
            if odd or key not in weights or weights[key].shape != shape:
                continue
            rows, saved = (
                x.cpu().clone().unflatten(0, (anchors, -1)) for x in (fresh, weights[key])
            )
            targets, sources = (
                [*range(-after, before), *(before + names.index(name) for name in shared)]
                for names in (new, old)
            )
            rows[:, targets] = saved[:, sources].to(rows.dtype)
            weights[key] = rows.flatten(0, 1)
