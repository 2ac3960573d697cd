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


def leaves(tree: Any, path: str = "") -> dict[str, Any]:
    """The plain values in a nest, by their dotted keys, as --cfg-options spells them."""
    if isinstance(tree, list | tuple) and any(isinstance(item, dict | list) for item in tree):
        tree = dict(enumerate(tree))
    if not isinstance(tree, dict):
        return {path: list(tree) if isinstance(tree, tuple) else tree}
    children = (leaves(child, f"{path}.{key}".lstrip(".")) for key, child in tree.items())
    return {key: value for child in children for key, value in child.items()}
