"""Parse a user-defined category tree, and map document labels to its leaves."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from topicdice.core.errors import InputError
from topicdice.core.tree import ROOT
from topicdice.core.tree_shape import MAX_DEPTH, MAX_NODES, TreeShape
from topicdice.io.readers.table import fold_text, format_cell

Category = tuple[str, ...]  # the node names from the root down

OTHER_LEAF = "(other)"  # the leaf for documents labeled with an internal node
_SEPARATOR = re.compile(r"[/\\／»›→]|::|\s-?[>＞]\s|(?<=\S)-?[>＞](?=\s*[^\W\d])")
_MISSING = frozenset({"", ".", "-", "n/a", "#n/a", "<na>", "nan", "null"})
_LIST_TYPES = list | tuple | set | frozenset | np.ndarray


class Taxonomy(NamedTuple):
    shape: TreeShape
    names: list[str]  # of the nodes
    labels: list[str]  # per leaf, as spelled in the documents
    leaves: np.ndarray  # leaf index per document, or -1 if unlabeled


def split_path(label: str) -> Category:
    return tuple(filter(None, (" ".join(name.split()) for name in _SEPARATOR.split(label))))


def _split_at_dots(category: Category) -> Category:
    """Split a dotted path such as comp.sys.mac or cs.AI, but not U.S., 3.5, v1.2 or St. Louis."""
    names = category[0].rstrip(".").split(".")
    is_path = len(category) == 1 and " " not in category[0] and len(names[0]) > 1 and len(names) > 1
    return (
        tuple(names) if is_path and all(names) and all(any(map(str.isalpha, name)) for name in names[:2]) else category
    )


def _split_dotted_categories(categories: list[Category]) -> list[Category]:
    """Treat dots as level separators only if that creates siblings, so Node.js and Vue.js are not split."""
    dotted_keys = {
        _build_key(split_category)
        for category in categories
        if (split_category := _split_at_dots(category)) != category
    }
    return (
        _collect_categories(map(_split_at_dots, categories))
        if len({key[0] for key in dotted_keys}) < len(dotted_keys)
        else categories
    )


def _build_key(category: Category) -> Category:
    return tuple(fold_text(name).rstrip(".。") or name for name in category)


def _build_natural_sort_key(key: Category) -> list[str]:
    """Return a sort key that orders 2 before 10."""
    return [name.zfill(20) if name.isdigit() else name for name in key]


def parse_categories(tree: Any) -> list[Category]:
    """Return all categories of `tree`: a list of paths, a nested mapping, or a mapping to children or parents."""
    if isinstance(tree, Mapping) and tree:
        if all(isinstance(value, str | None) for value in tree.values()):
            return build_categories_from_edges([(parent, child) for child, parent in tree.items()])
        if all(map(_is_list_of_names, tree.values())):
            return build_categories_from_edges(
                [(name, child) for name, children in tree.items() for child in _list_items(children) or [None]]
            )
    return _collect_categories(_walk_tree(tree, (), ()))


def _list_items(value: Any) -> list[Any]:
    return [] if value is None else sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)


def _is_list_of_names(value: Any) -> bool:
    return value is None or (
        isinstance(value, _LIST_TYPES) and not any(isinstance(item, Mapping | _LIST_TYPES) for item in value)
    )


def _walk_tree(value: Any, parent_path: Category, ancestor_ids: tuple[int, ...]) -> Iterator[Category]:
    if id(value) in ancestor_ids:
        raise _build_cycle_error(parent_path)
    if len(ancestor_ids) > 2 * MAX_DEPTH:
        raise _build_depth_error(parent_path)
    if isinstance(value, Mapping):
        for name, subtree in value.items():
            yield (category := parent_path + split_path(format_cell(name)))
            yield from _walk_tree(subtree, category, (*ancestor_ids, id(value)))
    elif isinstance(value, _LIST_TYPES):
        for item in _list_items(value):
            yield from _walk_tree(item, parent_path, (*ancestor_ids, id(value)))
    else:
        yield parent_path + split_path(format_cell(value))


def build_categories_from_edges(edges: Sequence[tuple[Any, Any]]) -> list[Category]:
    """Return all categories defined by (parent, child) pairs. Either element may be missing."""
    names: dict[Category, Category] = {}
    children_by_key: dict[Category, dict[Category, None]] = defaultdict(dict)
    for edge in edges:
        parent, child = (split_path(format_cell(cell)) for cell in edge)
        for name in filter(None, (parent, child)):
            names.setdefault(_build_key(name), name)
        if parent and child:
            children_by_key[_build_key(parent)][_build_key(child)] = None
    try:
        TopologicalSorter(children_by_key).prepare()
    except CycleError as error:
        raise _build_cycle_error(["/".join(names[key]) for key in reversed(error.args[1])]) from None
    parent_counts = Counter(child for children in children_by_key.values() for child in children)
    for key in children_by_key:
        if parent_counts[key] > 1:
            raise InputError(
                f"The category {'/'.join(names[key])!r:.80} has {parent_counts[key]} parents; keep one, or write the "
                "taxonomy as paths such as comp/sys/mac."
            )

    def walk_subtree(key: Category, parent_path: Category) -> Iterator[Category]:
        yield parent_path + names[key]
        for child in children_by_key.get(key, ()):
            yield from walk_subtree(child, parent_path + names[key])

    return _collect_categories(
        category for key in names if key not in parent_counts for category in walk_subtree(key, ())
    )


def _collect_categories(categories: Iterable[Category]) -> list[Category]:
    unique_categories: dict[Category, None] = {}
    for number, category in enumerate(categories):
        if len(category) > MAX_DEPTH:
            raise _build_depth_error(category)
        unique_categories[category] = None
        if len(unique_categories) > MAX_NODES or number > 100 * MAX_NODES:
            raise build_tree_size_error()
    if not any(unique_categories):
        raise InputError("The taxonomy has no categories; use paths such as comp/sys/mac.")
    return list(filter(None, unique_categories))


def _build_cycle_error(names: Sequence[str]) -> InputError:
    return InputError(f"The taxonomy has a cycle, {' > '.join(names):.200}; no category may be its own ancestor.")


def _build_depth_error(category: Category) -> InputError:
    return InputError(f"The category {'/'.join(category)!r:.80} is over {MAX_DEPTH} levels deep; use fewer levels.")


def build_tree_size_error() -> InputError:
    return InputError(f"The tree has more than the limit of {MAX_NODES:,} nodes; use fewer branches or labels.")


def _is_integer(label: Any) -> bool:
    return isinstance(label, Integral | np.bool_) or (isinstance(label, float | np.floating) and label.is_integer())


def are_integer_labels(labels: Any) -> bool:
    """Return whether all non-missing labels are integers, in which case a model predicts integers."""
    present_labels = [
        label for label in np.asarray(labels, object).ravel() if format_cell(label).lower() not in _MISSING
    ]
    return bool(present_labels) and all(map(_is_integer, present_labels))


def format_labels(labels: Iterable[Any]) -> list[str]:
    """Convert `labels` to strings, with "" for a missing label."""
    texts = []
    for number, label in enumerate(labels, 1):
        if isinstance(label, Mapping | _LIST_TYPES):
            raise InputError(f"Document {number} has the labels {label!r:.60}; use one label, such as comp/sys/mac.")
        text = format_cell(int(label) if _is_integer(label) else label)
        texts.append("" if text.lower() in _MISSING or not split_path(text) else text)
    return texts


def build_taxonomy(categories: list[Category] | None, labels: list[str]) -> Taxonomy:
    """Build the tree and map each label to a leaf. If `categories` is None, the labels define the tree."""
    label_counts = Counter(filter(None, labels))
    paths = {label: split_path(label) for label, _ in label_counts.most_common()}
    name_by_key: dict[Category, str] = {}  # each node's name; parents precede their children
    for category in _split_dotted_categories(categories or _collect_categories(paths.values())):
        for depth, name in enumerate(category, 1):
            name_by_key.setdefault(_build_key(category[:depth]), name)
    children: dict[Category, list[Category]] = defaultdict(list)
    for key in name_by_key if categories else sorted(name_by_key, key=_build_natural_sort_key):
        children[key[:-1]].append(key)
    leaf_by_label = {label: _resolve_label(label, path, name_by_key, labels) for label, path in paths.items()}
    for label, key in leaf_by_label.items():
        if key in children:
            leaf_by_label[label] = (*key, OTHER_LEAF)
            if leaf_by_label[label] not in name_by_key:
                name_by_key[leaf_by_label[label]] = OTHER_LEAF
                children[key].append(leaf_by_label[label])
    if len(name_by_key) >= MAX_NODES:
        raise build_tree_size_error()

    names: list[str] = []
    topics: dict[Category, int] = {}

    def build_subtree(key: Category, name: str) -> list[Any]:
        names.append(name or ROOT)
        if key not in children:
            topics[key] = len(topics)
        return [build_subtree(child, f"{name}/" * bool(key) + name_by_key[child]) for child in children.get(key, ())]

    shape = TreeShape.from_nested_lists(build_subtree((), ""))
    label_by_leaf = {key: label for label, key in reversed(leaf_by_label.items())}
    leaf_labels = [label_by_leaf.get(key, names[node]) for key, node in zip(topics, shape.leaves, strict=True)]
    return Taxonomy(
        shape,
        names,
        leaf_labels,
        np.array([topics[leaf_by_label[label]] if label else -1 for label in labels], np.intp),
    )


def _resolve_label(label: str, path: Category, name_by_key: dict[Category, str], labels: list[str]) -> Category:
    """Return the category that `label` identifies by its full path or by a unique path suffix."""
    for key in (_build_key(path), _build_key(_split_at_dots(path))):
        if (
            matches := [key]
            if key in name_by_key
            else [candidate for candidate in name_by_key if candidate[-len(key) :] == key]
        ):
            break
    if len(matches) == 1:
        return matches[0]
    subject = f"The label {label!r:.80} of document {labels.index(label) + 1}"
    if matches:
        raise InputError(f"{subject} could be {' or '.join(map('/'.join, matches[:3])):.200}; use its full path.")
    close_matches = difflib.get_close_matches("/".join(key)[:200], list(map("/".join, name_by_key)), 1)
    hint = f" to {close_matches[0]!r:.80}" if close_matches else ""
    raise InputError(f"{subject} is not in the taxonomy; add it there, or correct it{hint}.")
