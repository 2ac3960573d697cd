"""mmdet 3.3's `SSDHead` cannot predict: its base class reads `loss_cls`, which it never sets."""

from importlib import import_module


def install() -> None:
    import_module("mmdet.models").SSDHead.loss_cls = None
