"""Compares saved weights with a model, and adapts them to it."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..formats.layout import find_class
from .family import family_of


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
    family = family_of(model)
    if family.class_layers is None:
        return
    layers, before, after = family.class_layers
    carried = family.carried_classes(old, new)
    targets, sources = (
        [*range(-after, before), *(before + find_class(name, names) for name in carried)]
        for names in (new, old)
    )
    for key, fresh in model.state_dict().items():
        if not key.startswith(f"{layers}.") or key not in weights or not fresh.ndim:
            continue
        anchors, odd = divmod(len(fresh), before + len(new) + after)
        if odd or weights[key].shape != (anchors * (before + len(old) + after), *fresh.shape[1:]):
            continue
        rows, saved = (x.cpu().clone().unflatten(0, (anchors, -1)) for x in (fresh, weights[key]))
        rows[:, targets] = saved[:, sources].to(rows.dtype)
        weights[key] = rows.flatten(0, 1)
