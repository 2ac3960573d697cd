"""Finds things in a config's nest of dicts and lists."""

from collections.abc import Iterator
from typing import Any


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a nest of dicts, lists and tuples."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        for child in tree:
            yield from nodes(child)


def innermost_dataset(loader: dict[str, Any]) -> Any:
    """The dataset that a loader's wrappers, such as `RepeatDataset`, lead to."""
    while "dataset" in loader:
        loader = loader["dataset"]
    return loader


def kind(node: dict[str, Any]) -> str:
    return str(node.get("type")).rpartition(".")[2]
