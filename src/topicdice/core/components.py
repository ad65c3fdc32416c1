"""The components of a co-occurrence table as plain data."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from topicdice.core.topics import find_top_columns


def split_factors(second_factor: np.ndarray, other_factors: np.ndarray, shape: np.ndarray) -> list[np.ndarray]:
    """Return an items-by-components array per mode, from `components_`, `other_factors_` and `shape_`."""
    first_factor, *remaining_factors = np.split(other_factors, np.cumsum(np.delete(shape, 1))[:-1])
    return [first_factor, second_factor.T, *remaining_factors]


@dataclass
class Components:
    """The components of a fitted table model. `items`, `counts` and `factors` have one entry per column."""

    columns: list[str]
    items: list[list[str]]
    counts: list[np.ndarray]  # of each item in the training table
    factors: list[np.ndarray]  # P(item | component), items by components
    shares: np.ndarray  # P(component)
    item_names: dict[str, list[str]] = field(default_factory=dict)  # aligned with `items`, for columns with a lookup

    def get_item_names(self, mode: int) -> list[str]:
        return self.item_names.get(self.columns[mode], self.items[mode])

    def build_labels(self, mode: int) -> list[str]:
        """Return a unique label for each item of a column: its name, followed by its id if the name is ambiguous."""
        labels, items = self.get_item_names(mode), self.items[mode]
        while len(label_counts := Counter(labels)) < len(labels):
            labels = [
                f"{label} ({item})" if label_counts[label] > 1 else label
                for label, item in zip(labels, items, strict=True)
            ]
        return labels

    def build_records(self, top_count: int, *, use_names: bool = True) -> list[dict[str, Any]]:
        """Return each component's proportion and, by column, its `top_count` most probable items with probabilities."""
        labels = list(map(self.build_labels, range(len(self.columns)))) if use_names else self.items
        top_rows = [find_top_columns(factor.T, top_count) for factor in self.factors]
        return [
            {
                "component": component_index,
                "share": float(proportion),
                "items": {
                    column: {
                        items[item_index]: float(factor[item_index, component_index])
                        for item_index in rows[component_index]
                    }
                    for column, items, factor, rows in zip(self.columns, labels, self.factors, top_rows, strict=True)
                },
            }
            for component_index, proportion in enumerate(self.shares)
        ]


def select_notable_items(items: dict[str, float]) -> list[str]:
    """Return the items with at least 1% of the highest probability, for lists that omit the probabilities."""
    min_probability = max(items.values()) / 100
    return [item for item, probability in items.items() if probability >= min_probability]


def list_component_columns(component_count: int) -> list[str]:
    return [f"component_{component_index}" for component_index in range(component_count)]
