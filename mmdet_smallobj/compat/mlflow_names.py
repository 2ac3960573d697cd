"""MLflow refuses a metric whose name has most punctuation, as a class's name may."""

import re
from typing import Any

from mmengine.visualization import MLflowVisBackend


def install() -> None:
    stock = MLflowVisBackend.add_scalars

    def add_scalars(self: Any, scalars: dict[str, Any], *arguments: Any, **options: Any) -> None:
        renamed = {re.sub(r"[^\w/ -]", "_", name): value for name, value in scalars.items()}
        stock(self, renamed, *arguments, **options)

    MLflowVisBackend.add_scalars = add_scalars
