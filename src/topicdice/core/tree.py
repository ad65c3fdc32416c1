"""A fitted topic tree as plain data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from topicdice.core.tree_shape import TreeShape

ROOT = "(all)"


@dataclass(eq=False, repr=False)
class Tree(TreeShape):
    """Nodes in depth-first order. Node 0 is the root, and topic k is the node `leaves[k]`.

    Attributes
    ----------
    parents, depths : ndarray of shape (n_nodes,)
        The root has the parent -1 and the depth 0.
    names : list of str
        Each node's path, such as "comp/sys", or "A/C" in a tree without labels.
    labels : list, or None
        The label of each leaf as spelled in the data, or None for a fit without labels.
    components : ndarray of shape (n_nodes, n_words)
        P(w | node): general words near the root, specific ones in the leaves.
    levels : ndarray of shape (n_leaves, n_nodes)
        P(node | leaf), the proportion of a leaf's words that come from each node on its path.
    weights : ndarray of shape (n_nodes,)
        P(node). A parent's is the sum of its children's.
    """

    names: list[str]
    labels: list[Any] | None
    components: np.ndarray
    levels: np.ndarray
    weights: np.ndarray

    def __repr__(self) -> str:
        return f"<Tree of {len(self.parents)} nodes with {len(self.leaves)} leaves>"

    def predict_leaves(self, leaf_proportions: np.ndarray) -> np.ndarray:
        """Return each document's most probable leaf: its label if the tree has labels, or else its topic index."""
        topics = np.asarray(leaf_proportions).argmax(axis=1)
        if not self.labels:
            return topics
        return np.array(self.labels, object if isinstance(self.labels[0], str) else None)[topics]

    def build_records(self, top_words: list[list[str]], leaf_proportions: np.ndarray) -> list[dict[str, Any]]:
        """Return a record per node, with the keys of tree.csv."""
        topics, node_proportions = (
            {node: topic for topic, node in enumerate(self.leaves)},
            self.sum_subtrees(leaf_proportions),
        )
        return [
            {
                "node": node,
                "parent": int(self.parents[node]) if node else None,
                "depth": int(self.depths[node]),
                "name": self.names[node],
                "topic": topics.get(node),
                "share": float(node_proportions[node]),
                "words": words,
            }
            for node, words in enumerate(top_words)
        ]


def build_letter_names(shape: TreeShape) -> list[str]:
    """Return node names such as "A/C". Digits would be confused with topic indices, and parsed as dates by Excel."""
    names, child_counts = [ROOT], [0] * len(shape.parents)
    for parent in shape.parents[1:]:
        child_counts[parent] += 1
        names.append(f"{names[parent]}/" * int(parent > 0) + _format_letters(child_counts[parent]))
    return names


def _format_letters(number: int) -> str:
    return _format_letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""
