"""Compares saved weights with a model."""

from torch import Tensor, nn


def unfit_tensors(model: nn.Module, weights: dict[str, Tensor]) -> list[str]:
    """The model's tensors that `weights` lacks or has in another shape. Counters don't matter."""
    wanted = model.state_dict().items()
    return [k for k, v in wanted if v.ndim and getattr(weights.get(k), "shape", None) != v.shape]
