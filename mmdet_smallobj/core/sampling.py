"""Looks at a part in place of the whole."""

from typing import Any


def evenly(items: Any, most: int) -> Any:
    """At most that many of a sequence's items or an array's rows, spread over all of it."""
    return items[:: max(-(-len(items) // most), 1)]
