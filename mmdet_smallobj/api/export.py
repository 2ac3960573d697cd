"""`export`, which writes a model as ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError


@dataclass(frozen=True)
class Export:
    """The file, and sentences on how it agrees with torch and on what int8 costs."""

    path: Path
    report: list[str]


def export(
    model: str | Path,
    out: str | Path,
    *,
    int8: bool = False,
    data: str | Path | None = None,
    data_format: str | None = None,
    ignore_classes: Sequence[str] | None = None,
    class_column: str | None = None,
    aoi: str | Path | None = None,
    match_distance: float | str | None = None,
    config: str | Path | None = None,
) -> Export:
    """Write a checkpoint or a shipped model as an ONNX file, if that agrees with torch.

    Example:
        >>> so.Detector(so.export("run/best.pth", "model.onnx").path)

    Args:
        int8: quantise it, calibrating and scoring on `data`.
        data_format, ignore_classes, class_column, aoi, match_distance: as for training.
        config: for a checkpoint from elsewhere, or one with modules of your own.
    """
    if int8 != (data is not None):
        raise UserError("--int8 and --data go together: it calibrates on that data.")

    from ..formats.dataset import open_dataset
    from ..inference import export as exporting

    dataset = None
    if data is not None:
        dataset = open_dataset(data, data_format, None, ignore_classes or (), class_column, aoi)
    return Export(Path(out), exporting.export(model, Path(out), config, dataset, match_distance))
