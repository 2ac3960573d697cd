"""Seeds each sample's augmentation, so that it depends on neither workers nor restarts."""

from collections.abc import Iterator

import numpy as np
from mmengine.dataset import DefaultSampler
from mmengine.registry import DATA_SAMPLERS


class SeededIndex(int):
    """An index that carries a seed into the loader's worker."""

    seed: int


@DATA_SAMPLERS.register_module()
class SeededSampler(DefaultSampler):
    """mmengine's sampler, whose indices hold a seed made of the run's seed, epoch and index."""

    def __iter__(self) -> Iterator[int]:
        for position in super().__iter__():
            index = SeededIndex(position)
            entropy = np.random.SeedSequence([self.seed, self.epoch, position])
            index.seed = int(entropy.generate_state(1)[0])
            yield index
