"""Turns the keywords of `train` and `test` into a config's settings."""

import os
from collections.abc import Mapping
from typing import Any

StrPath = str | os.PathLike[str]


def overrides(cfg_options: Mapping[str, Any] | None, **keywords: Any) -> dict[str, Any]:
    """`cfg_options`, and over them the keywords that were given. A config holds paths as text."""
    given = {name: value for name, value in keywords.items() if value is not None}
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in {**(cfg_options or {}), **given}.items()
    }
