"""MLflow refuses a metric whose name has most punctuation, as a class's name may."""

import re
from importlib import import_module
from typing import Any


def install() -> None:
    backend = import_module("mmengine.visualization").MLflowVisBackend
    stock = backend.add_scalars

    def add_scalars(self: Any, scalars: dict[str, Any], *arguments: Any, **options: Any) -> None:
        renamed = {re.sub(r"[^\w/ -]", "_", name): value for name, value in scalars.items()}
        stock(self, renamed, *arguments, **options)

    backend.add_scalars = add_scalars
