from ..core.config_tree import innermost_dataset, kind, nodes

__all__ = ["innermost_dataset", "kind", "nodes"]
