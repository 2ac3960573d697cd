"""An exported model, run without torch. docs/export.md describes the format."""

import json
import os
from contextlib import suppress
from pathlib import Path

from ..core.description import Description
from ..core.migrations import migrate_export
from ..errors import UserError
from . import runtimes
from .backend import Backend
from .openvino_network import OpenVINONetwork, fastest_precision, read_model
from .ort_network import NoProvider, ORTNetwork, open_session

METADATA_KEY = "mmdet_smallobj"


class NotAnExport(UserError):
    """The file is damaged, or is another program's."""


def open_export(path: Path, score_thr: float | None = None, device: str | None = None) -> Backend:
    """In the fastest runtime and precision that `device` has. By default, that is a GPU if any."""
    if device is None and runtimes.may_have_gpu():
        with suppress(NoProvider):
            return open_export(path, score_thr, "cuda")
    description, network = _open(path, device or "cpu", exact=_wants_float32())
    description = description.with_threshold(score_thr)
    network.score_thr = description.selecting().score_thr
    return Backend(description, network)


def open_exactly(path: Path, score_thr: float | None = None) -> Backend:
    """On the CPU with no bfloat16, and with a network that gives every row."""
    description, network = _open(path, "cpu", exact=True)
    return Backend(description.with_threshold(score_thr), network)


def _wants_float32() -> bool:
    wanted = os.environ.get("SMALLOBJ_PRECISION") or "auto"
    if wanted not in ("auto", "float32"):
        raise UserError(f"SMALLOBJ_PRECISION is auto or float32, but got {wanted}.")
    return wanted == "float32"


def _open(path: Path, device: str, exact: bool) -> tuple[Description, OpenVINONetwork | ORTNetwork]:
    content = path.read_bytes()
    try:
        if device != "cpu" or not runtimes.has_openvino():
            session = open_session(content, device)
            metadata = session.get_modelmeta().custom_metadata_map[METADATA_KEY]
            return _description(metadata, path), ORTNetwork(session)
        core, model = read_model(content)
        description = _description(model.get_rt_info(["framework", METADATA_KEY]).astype(str), path)
    except (RuntimeError, ValueError, KeyError, TypeError) as error:
        raise NotAnExport(f"{path} is not a whole file from `smallobj export`.") from error
    precision = "f32" if exact else fastest_precision(core, model, description)
    return description, OpenVINONetwork(core, model, precision)


def _description(metadata: str, path: Path) -> Description:
    stored = json.loads(metadata)
    migrate_export(stored, path)
    return Description.from_stored(stored)
