"""Names the cure for the two ways in which pip leaves this stack broken."""

from importlib import import_module, metadata

from ..errors import UserError


def check() -> None:
    # Both distributions own the folder `mmcv`, so pip lets one overwrite the other.
    if all(any(metadata.distributions(name=name)) for name in ("mmcv", "mmcv-lite")):
        raise UserError(
            "mmcv and mmcv-lite are both installed, and have overwritten each other's files. "
            "Run `pip uninstall mmcv mmcv-lite`, then install one of them again: your compiled "
            "mmcv, or mmcv-lite==2.0.1."
        )
    # mmengine requires the desktop build of OpenCV, which links libraries that servers lack.
    try:
        import_module("cv2")
    except ImportError as error:
        raise UserError(
            f"OpenCV does not load ({error}). On a machine with no desktop, run "
            "`pip uninstall -y opencv-python && pip install opencv-python-headless`."
        ) from error
