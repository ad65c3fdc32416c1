"""Write the components of a table model as CSV files."""

from pathlib import Path

import numpy as np

from topicdice.core.components import Components, list_component_columns
from topicdice.io.writers.csv_files import escape_cell, open_csv, write_probabilities, write_rows

COMPONENTS, ITEMS = "components.csv", "items.csv"


def write_components(path: Path, components: Components, item_count: int) -> None:
    """Write the `item_count` most probable items of each component and column."""
    names = {
        column: dict(zip(items, components.get_item_names(mode), strict=True))
        for mode, (column, items) in enumerate(zip(components.columns, components.items, strict=True))
        if components.item_names
    }
    rows = (
        (record["component"], record["share"], column, rank, item, *([names[column][item]] if names else []), value)
        for record in components.build_records(item_count, use_names=False)
        for column, items in record["items"].items()
        for rank, (item, value) in enumerate(items.items(), 1)
    )
    write_rows(path, ["component", "share", "column", "rank", *_list_item_columns(components), "probability"], rows)


def write_items(path: Path, components: Components, memberships: list[np.ndarray]) -> None:
    """Write a row with P(component | item) for each item of each column."""
    modes = zip(components.columns, components.items, components.counts, memberships, strict=True)
    header = ["column", *_list_item_columns(components), "count", "component"]
    with open_csv(path, [*header, *list_component_columns(len(components.shares))]) as file:
        for mode, (column, items, counts, proportions) in enumerate(modes):
            cells = list(map(escape_cell, items))
            if components.item_names:
                cells = list(map("{},{}".format, cells, map(escape_cell, components.get_item_names(mode)), strict=True))
            rows = zip(cells, counts.tolist(), proportions.argmax(axis=1).tolist(), strict=True)
            prefixes = (
                f"{escape_cell(column)},{item},{count:.15g},{main_component if count else ''}"
                for item, count, main_component in rows
            )
            write_probabilities(file, prefixes, proportions)


def _list_item_columns(components: Components) -> list[str]:
    return ["item", "name"] if components.item_names else ["item"]
