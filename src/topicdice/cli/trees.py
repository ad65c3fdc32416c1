"""The option that gives a tree's shape, and the tree on standard output."""

import re
import sys
from argparse import ArgumentTypeError
from itertools import compress
from pathlib import Path
from typing import Any

from topicdice.core.flag_names import is_noise

_WIDTHS = re.compile(r"\d{1,9}(?:\s*[,，x×* ]\s*\d{1,9})*,?")


def parse_tree(text: str) -> str | tuple[int, ...] | Path:
    if text.lower() == "auto":
        return "auto"
    if _WIDTHS.fullmatch(text.lower().strip("()[] ")):
        return tuple(map(int, re.findall(r"\d+", text)))
    if not Path(text).expanduser().is_file():
        raise ArgumentTypeError(f"expected a shape such as 4,3, or auto, or a taxonomy file, and found no {text!r}")
    return Path(text)


def build_path_records(topics: Any, word_count: int) -> list[dict[str, Any]]:
    """Return a record for each topic. A tree's leaf also has `path`: the records of the nodes from the root to it."""
    records, nodes = topics.build_records(word_count), topics.build_node_records(word_count)
    for record, path in zip(records, topics.tree.paths if nodes else (), strict=False):
        record["path"] = list(compress(nodes, path))
    return records


def format_stability(topics: Any, topic: int | None) -> str:
    """The cell of the stability column. Noise can recur in every run, so its stability is not shown."""
    if not topics.stability:
        return ""
    if topic is None:
        return " " * 11
    return f"{'-':>9}  " if topics.flags and is_noise(topics.flags[topic]) else f"{topics.stability[topic]:>9.0%}  "


def format_flags(topics: Any, topic: int | None) -> str:
    return f"  [{'; '.join(topics.flags[topic])}]" if topic is not None and topics.flags and topics.flags[topic] else ""


def format_tree(topics: Any, word_count: int) -> list[str]:
    """Return a line for each node, with its words. A leaf also has its topic index and any user-assigned name.

    A node with one child has the same words as that child, so both are printed on one line.
    """
    tree, lines = topics.tree, [f"topic  share  {'stability  ' * bool(topics.stability)}tree"]
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    tee, corner, bar = ("├─ ", "└─ ", "│  ") if is_unicode else ("|- ", "`- ", "|  ")
    nodes, renamed = topics.build_node_records(word_count), set(topics.renamed_indices)

    def add_node(node: int, branch: str, indent: str) -> None:
        names = [tree.names[node].rpartition("/")[2]]
        while len(children := tree.children(node)) == 1 and node:
            node = children[0]
            names.append(tree.names[node].rpartition("/")[2])
        record, name = nodes[node], "/".join(names)
        topic = record["topic"]
        if topic in renamed and topics.names[topic] != (str(tree.labels[topic]) if tree.labels else None):
            name += f" [{topics.names[topic]}]"
        stability, flags = format_stability(topics, topic), format_flags(topics, topic)
        start = f"{'' if topic is None else topic:>5} {record['share']:>6.1%}  {stability}"
        lines.append(f"{start}{branch}{name}: {' '.join(record['words'])}{flags}")
        for child in children:
            is_last = child == children[-1]
            add_node(child, indent + (corner if is_last else tee), indent + ("   " if is_last else bar))

    add_node(0, "", "")
    return lines
