"""The structure of a topic tree, without names or word distributions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_NODES, MAX_DEPTH = 2000, 16


@dataclass(eq=False)
class TreeShape:
    """Nodes in depth-first order. Node 0 is the root, and topic k is the k-th leaf."""

    parents: NDArray[np.int64]  # -1 for the root

    @staticmethod
    def from_nested_lists(branches: Sequence[Any]) -> TreeShape:
        """Build a shape from nested lists, in which an empty list is a leaf."""
        parents: list[int] = []

        def add_node(children: Sequence[Any], parent: int) -> None:
            node = len(parents)
            parents.append(parent)
            for child in children:
                add_node(child, node)

        add_node(branches, -1)
        return TreeShape(np.array(parents, np.int64))

    @staticmethod
    def from_widths(widths: Sequence[int]) -> TreeShape:
        """Build the shape in which every node at depth i has `widths[i]` children."""
        branches: list[Any] = []
        for width in reversed(widths):
            branches = [branches] * width
        return TreeShape.from_nested_lists(branches)

    def children(self, node: int) -> list[int]:
        return np.flatnonzero(self.parents == node).tolist()

    @cached_property
    def depths(self) -> NDArray[np.int64]:
        depths = np.zeros(len(self.parents), np.int64)
        for node in range(1, len(depths)):
            depths[node] = depths[self.parents[node]] + 1
        return depths

    @cached_property
    def leaves(self) -> NDArray[np.int64]:
        """The node of each topic."""
        return np.setdiff1d(np.arange(len(self.parents)), self.parents)

    @cached_property
    def ancestors(self) -> NDArray[np.int64]:
        """A row for each leaf: the leaf, its parent, and so on, padded with the root."""
        columns = [self.leaves]
        while columns[-1].any():
            columns.append(np.maximum(self.parents[columns[-1]], 0))
        return np.stack(columns, axis=1)

    @cached_property
    def paths(self) -> NDArray[np.bool_]:
        """Leaves by nodes: whether the node is the leaf or one of its ancestors."""
        paths = np.zeros((len(self.leaves), len(self.parents)), bool)
        np.put_along_axis(paths, self.ancestors, True, axis=1)
        return paths

    def sum_subtrees(self, leaf_values: NDArray) -> NDArray[np.float64]:
        """Convert a row for each leaf to a row for each node, where a parent's is the sum of its children's."""
        sums = np.zeros((len(self.parents), *leaf_values.shape[1:]))
        sums[self.leaves] = leaf_values
        for node in range(len(sums) - 1, 0, -1):
            sums[self.parents[node]] += sums[node]
        return sums

    def node_probabilities(self, leaf_proportions: NDArray) -> NDArray[np.float64]:
        """Convert topic proportions, of shape (n_docs, n_leaves), to probabilities of shape (n_docs, n_nodes)."""
        return self.sum_subtrees(np.asarray(leaf_proportions).T).T
