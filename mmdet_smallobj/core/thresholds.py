"""The score from which a detection counts as an object."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ..errors import UserError
from .detections import Detections

FOR_SCORING = 0.05  # a user's threshold up to this asks for every guess, as a test ranks them


@dataclass(frozen=True)
class Thresholds:
    """One for each class.

    Attributes:
        source: "validation" if they were chosen on that split, "default" if they are those of the
            model's kind of head, or "user".
    """

    values: tuple[float, ...]
    source: Literal["validation", "default", "user"]

    @classmethod
    def given(cls, score_thr: float, classes: int) -> Self:
        if not 0 <= score_thr <= 1:
            raise UserError(f"The score threshold is between 0 and 1, but got {score_thr}.")
        return cls((score_thr,) * classes, "user")

    @property
    def for_scoring(self) -> bool:
        return self.source == "user" and max(self.values) <= FOR_SCORING

    @property
    def origin(self) -> str:
        """For people: where they come from."""
        return {
            "validation": "as chosen on the model's validation images",
            "default": "the default for this kind of model, as the file has none of its own",
            "user": "as given",
        }[self.source]

    def passed(self, found: Detections) -> np.ndarray:
        """(N,): whether each detection is above its class's threshold."""
        return found.scores > np.array(self.values, found.scores.dtype)[found.labels]

    def sentence(self, classes: Sequence[str]) -> str:
        if len(set(self.values)) == 1:
            numbers = f"The score threshold is {self.values[0]:.3g}"
        else:
            pairs = zip(classes, self.values, strict=True)
            listing = ", ".join(f"{name} {value:.2g}" for name, value in pairs)
            numbers = f"The score thresholds are {listing}"
        if self.for_scoring:
            return f"{numbers}, which is for scoring: one object may have several boxes."
        return f"{numbers}, {self.origin}."
