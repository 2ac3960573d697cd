"""Seeds each sample's augmentation, so that it depends on neither workers nor restarts."""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
from mmengine.dataset import DefaultSampler
from mmengine.registry import DATA_SAMPLERS


class SeededIndex(int):
    """An index that carries a seed into the loader's worker.

    Attributes:
        position: how many samples of the run come before this one, on all ranks.
    """

    seed: int
    position: int


@DATA_SAMPLERS.register_module()
class SeededSampler(DefaultSampler):
    """mmengine's sampler, whose indices hold a seed made of the run's seed, epoch and index.

    Args:
        repeats: how many samples an epoch takes from each image.
    """

    def __init__(self, dataset: Sized, repeats: int = 1, **options: Any) -> None:
        super().__init__(range(len(dataset) * repeats), **options)
        self.images = len(dataset)

    def __iter__(self) -> Iterator[int]:
        first = self.epoch * self.total_size + self.rank
        for count, drawn in enumerate(super().__iter__()):
            index = SeededIndex(drawn % self.images)
            entropy = np.random.SeedSequence([self.seed, self.epoch, drawn])
            index.seed = int(entropy.generate_state(1)[0])
            index.position = first + count * self.world_size
            yield index
