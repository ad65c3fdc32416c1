"""Store the topics that were merged, so that a split of the loaded model restores them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from topicdice.core.edits import TopicRecord

type MergedParts = dict[int, tuple[TopicRecord, ...]]  # by the index of the merged topic

_ARRAY_PREFIX = "parts."


def encode_merged_parts(merged_parts: MergedParts) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """Return an entry and a row of each array per part. An entry names its `topic`, or its `parent` entry."""
    pending = [({"topic": topic}, part) for topic, parts in merged_parts.items() for part in parts]
    entries = []
    for index, (owner, part) in enumerate(pending):
        entries.append(owner | {"name": part.user_name, "first_name": part.generated_name, "stability": part.stability})
        pending += [({"parent": index}, nested_part) for nested_part in part.parts]
    names = pending[0][1].parameters if pending else ()
    return entries, {_ARRAY_PREFIX + name: np.array([part.parameters[name] for _, part in pending]) for name in names}


def decode_merged_parts(
    entries: list[dict[str, Any]], arrays: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]]
) -> MergedParts:
    """`shapes` has the shape of each parameter of one topic. Raise ValueError or KeyError for inconsistent content."""
    tables = {name: arrays[_ARRAY_PREFIX + name] for name in shapes}
    for name, table in tables.items():
        if table.shape != (len(entries), *shapes[name]) or table.dtype.kind != "f" or not np.isfinite(table).all():
            raise ValueError(f"{_ARRAY_PREFIX}{name} has the wrong shape or non-finite values")
    parts_by_owner: dict[str, MergedParts] = {"topic": {}, "parent": {}}
    for index, entry in reversed(list(enumerate(entries))):  # a part follows its parent
        record = TopicRecord(
            {name: table[index] for name, table in tables.items()},
            entry["name"] and str(entry["name"]),
            entry["first_name"] and str(entry["first_name"]),
            entry["stability"] and float(entry["stability"]),
            parts_by_owner["parent"].pop(index, ()),
        )
        key = "topic" if "topic" in entry else "parent"
        parts_by_owner[key][int(entry[key])] = (record, *parts_by_owner[key].get(int(entry[key]), ()))
    return dict(sorted(parts_by_owner["topic"].items()))
