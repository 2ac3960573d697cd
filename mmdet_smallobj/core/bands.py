"""Which of an image's bands a model takes, and how their values become its bytes.

In memory, up to three bands are three channels in reverse, so that colour is OpenCV's BGR. More
bands are in the model's own order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..errors import UserError
from .depth import Scaling, extent

COLOUR, GREY = ("red", "green", "blue"), ("grey",)
_MOST_TINT = 4  # the mean spread of a pixel's three bytes that compression gives a grey picture


def unnamed(number: int) -> str:
    """The name of a band that its file does not name."""
    return f"band {number}"


def visible(pixels: np.ndarray) -> np.ndarray:
    """A model's pixels as BGR, for people to look at."""
    return pixels if pixels.shape[2] == 3 else np.ascontiguousarray(pixels[..., 2::-1])


def is_grey(pixels: np.ndarray) -> bool:
    """Of (..., 3) bytes."""
    spread = pixels.reshape(-1, 3)[:: pixels.size // 2**14 | 1]
    return not len(spread) or bool(np.ptp(spread, axis=1).mean() <= _MOST_TINT)


@dataclass(frozen=True)
class Bands:
    """By default, an ordinary picture's.

    Attributes:
        names: those that the model takes, in its order.
        numbers: where a file has them, counted from 1. None takes a picture's colours or its grey.
        among: how many bands the training files had. None if the user has given the `numbers`.
        scaling: learnt from training images of more than 8 bits. Without it, each such image gets
            a scaling of its own.
    """

    names: tuple[str, ...] = COLOUR
    numbers: tuple[int, ...] | None = None
    among: int | None = None
    scaling: Scaling | None = None

    @property
    def channels(self) -> int:
        """Of the network's input."""
        return max(len(self.names), 3)

    @classmethod
    def from_stored(cls, content: dict[str, Any]) -> Self:
        numbers, scaling = content["numbers"], content["scaling"]
        if scaling is not None:
            scaling = Scaling(scaling["dtype"], tuple(scaling["lows"]), tuple(scaling["highs"]))
        return cls(tuple(content["names"]), numbers and tuple(numbers), content["among"], scaling)

    def at(self, numbers: Sequence[int] | None) -> Self:
        """The same bands, where the user says that their files have them."""
        if numbers is None:
            return self
        numbers = checked_numbers(numbers)
        if len(numbers) != len(self.names) and (len(numbers), self.names) != (1, COLOUR):
            raise UserError(
                f"The model takes {_counted(self.names)}, but --bands names {len(numbers)}."
            )
        return replace(self, numbers=numbers, among=None)

    def find(self, names: Sequence[str], source: object) -> list[int]:
        """The numbers to read, in the model's order, from an image with bands of these `names`."""
        by_name = [names.index(name) + 1 for name in self.names if name in names]
        if self.numbers is None:
            if set(COLOUR) <= set(names):
                return [names.index(name) + 1 for name in COLOUR]
            if len(names) <= 4:
                return [1] if len(names) < 3 else [1, 2, 3]
        elif self.among is None:
            if max(self.numbers) > len(names):
                raise UserError(f"{source} has {_counted(names)}, so no band {max(self.numbers)}.")
            return list(self.numbers)
        elif len(names) == self.among:
            return by_name if len(by_name) == len(self.names) else list(self.numbers)
        elif len(names) == len(self.names) == 1:
            return [1]
        elif len(by_name) == len(self.names) and not {*map(unnamed, by_name)} & {*self.names}:
            return by_name
        raise self._mismatch(names, source)

    def _mismatch(self, names: Sequence[str], source: object) -> UserError:
        enough = len(names) >= len(self.names)
        cure = " Say which of them to use with --bands." if enough else ""
        return UserError(
            f"{source} has {_counted(names)}, and the model takes {_counted(self.names)}.{cure}"
        )

    def scaling_for(self, samples: np.ndarray, source: object) -> Scaling:
        """For an image of more than 8 bits, from (N, bands) of its valid pixels."""
        learnt = self.scaling
        fits = learnt and len(learnt.lows) in (1, samples.shape[1])
        if learnt is None or not fits or learnt.dtype != samples.dtype.name:
            return Scaling.suiting(samples)
        (low, high), lowest, highest = extent(samples), min(learnt.lows), max(learnt.highs)
        middle = np.median(samples) if low < high else lowest
        if low > highest or (high < lowest and low < high) or middle > 2 * highest - lowest:
            raise UserError(
                f"{source} has values from {low:g} to {high:g}, and the model was trained on "
                f"{lowest:g} to {highest:g}. Convert it to those units, or to 8 bits."
            )
        return learnt

    def arranged(self, pixels: np.ndarray, source: object) -> np.ndarray:
        """(H, W, N) bytes of the bands that `find` gave, as the network takes them."""
        count = pixels.shape[2]
        if count == 3 and self.names == GREY and not is_grey(pixels):
            raise self._mismatch(COLOUR, source)
        if count < 3:
            return pixels.take([count - 1, count - 1, 0], axis=2)
        return np.ascontiguousarray(pixels[..., ::-1] if count == 3 else pixels)


def checked_numbers(numbers: Any) -> tuple[int, ...]:
    listed = tuple(numbers) if isinstance(numbers, list | tuple) else (numbers,)
    if not listed or not all(type(number) is int and number > 0 for number in listed):
        raise UserError(f"Bands are numbered from 1, as in --bands 4 1 2, but got {numbers!r}.")
    return listed


def _counted(names: Sequence[str]) -> str:
    return f"{len(names)} band{'s' * (len(names) > 1)} ({', '.join(names):.200})"
