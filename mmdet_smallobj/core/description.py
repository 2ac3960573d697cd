"""All that a runtime must know of a model besides its network. Checkpoints and exports store it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from ..errors import UserError
from .bands import Bands
from .framing import Letterbox, Stretch
from .selection import Selection
from .thresholds import Thresholds
from .tiling import Tiling

Framing = Letterbox | Tiling
_FRAMINGS = {"Letterbox": Letterbox, "Stretch": Stretch, "Tiling": Tiling}


@dataclass(frozen=True)
class Description:
    """A model's classes, and the steps before and after its network.

    Attributes:
        framing: how an image reaches the network. None leaves that to the model's test pipeline.
        selection: how a test turns the network's output into ranked guesses.
        thresholds: which of those guesses count as objects.
        bands: what it takes from an image, and how deep pixels are scaled.
    """

    classes: tuple[str, ...]
    framing: Framing | None
    selection: Selection
    thresholds: Thresholds
    bands: Bands = field(default_factory=Bands)

    def __post_init__(self) -> None:
        if len(self.thresholds.values) != len(self.classes):
            raise UserError(
                f"A model has one threshold for each class, but got {len(self.thresholds.values)} "
                f"for {len(self.classes)} classes."
            )

    @property
    def gives_points(self) -> bool:
        """Whether its boxes have no size."""
        return isinstance(self.framing, Tiling) and self.framing.point_size is not None

    def with_threshold(self, score_thr: float | None) -> Self:
        """With one threshold of the user's for all classes. None keeps the model's own."""
        if score_thr is None:
            return self
        return replace(self, thresholds=Thresholds.given(score_thr, len(self.classes)))

    def selecting(self) -> Selection:
        """The selection that prediction uses, which stops at the lowest threshold."""
        return replace(self.selection, score_thr=min(self.thresholds.values))

    def threshold_sentence(self) -> str:
        """For people: the thresholds, and where they come from."""
        return self.thresholds.sentence(self.classes)

    def stored(self) -> dict[str, Any]:
        """As plain data that JSON can hold."""
        content = asdict(self)
        if self.framing is not None:
            content["framing"]["kind"] = type(self.framing).__name__
        return content

    @classmethod
    def from_stored(cls, content: dict[str, Any]) -> Self:
        framing, thresholds = None, content["thresholds"]
        if content["framing"] is not None:
            settings = dict(content["framing"])
            framing = _FRAMINGS[settings.pop("kind")](**settings)
        return cls(
            tuple(map(str, content["classes"])),
            framing,
            Selection(**content["selection"]),
            Thresholds(**thresholds | {"values": tuple(map(float, thresholds["values"]))}),
            Bands.from_stored(content["bands"]),
        )
