"""Encode a topic tree for a model file, and decode it."""

from typing import Any

import numpy as np

from topicdice.core.tree import Tree
from topicdice.core.tree_shape import MAX_DEPTH, MAX_NODES


def encode_tree(tree: Tree) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    description = {"parents": tree.parents.tolist(), "names": tree.names, "labels": tree.labels}
    return description, {"tree_components": tree.components, "tree_levels": tree.levels, "tree_weights": tree.weights}


def decode_tree(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Tree:
    """Raise one of `CORRUPT_FILE_ERRORS` if the tree is invalid, or inconsistent with the model's topics."""
    parents, names, labels = description["parents"], description["names"], description["labels"]
    if not _is_depth_first(parents):
        raise ValueError("parents is not a tree in depth-first order")
    tables = arrays["tree_components"], arrays["tree_levels"], arrays["tree_weights"]
    tree = Tree(np.array(parents, np.int64), names, labels, *tables)
    node_count, (leaf_count, word_count) = len(parents), arrays["components_"].shape
    if not (
        len(tree.leaves) == leaf_count
        and [table.shape for table in tables] == [(node_count, word_count), (leaf_count, node_count), (node_count,)]
        and all(table.dtype.kind == "f" and np.isfinite(table).all() and table.min() >= 0 for table in tables)
        and _is_list_of(names, str, node_count)
        and (labels is None or _is_list_of(labels, str, leaf_count) or _is_list_of(labels, int, leaf_count))
    ):
        raise ValueError("the tree is inconsistent with the topics")
    return tree


def _is_list_of(items: Any, item_type: type, length: int) -> bool:
    return isinstance(items, list) and len(items) == length and all(isinstance(item, item_type) for item in items)


def _is_depth_first(parents: Any) -> bool:
    if not isinstance(parents, list) or not 1 < len(parents) <= MAX_NODES or parents[0] != -1:
        return False
    path = [0]
    for node, parent in enumerate(parents[1:], 1):
        if parent not in path[:MAX_DEPTH]:
            return False
        path = [*path[: path.index(parent) + 1], node]
    return True
