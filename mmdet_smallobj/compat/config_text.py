"""A Runner has yapf lay out the same config four times, which is most of a small run's start."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import mmengine.config.config


@contextmanager
def formatted_once() -> Iterator[None]:
    stock, known = mmengine.config.config.FormatCode, {}

    def format_code(text: str, **options: Any) -> Any:
        key = text, repr(options)
        if key not in known:
            known[key] = stock(text, **options)
        return known[key]

    with mock.patch.object(mmengine.config.config, "FormatCode", format_code):
        yield
