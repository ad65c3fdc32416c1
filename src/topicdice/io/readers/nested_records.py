"""Find the records that contain the texts, at any depth of a JSON value."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from topicdice.core.errors import InputError
from topicdice.core.formatting import format_list
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.table import SAMPLE_ROWS, TEXT_NAMES, estimate_word_count, normalize_name

KeyPath = tuple[str | None, ...]  # object keys; None stands for every item of a collection

MAX_NESTING = 50
PARENT_PREFIX = "parent."
_MAX_SAMPLED_ITEMS = 2000
_MIN_PROSE_WORDS = 3
_METADATA_DISCOUNT = 10  # divides the word count of a wrapper's own strings
_DOMINANCE = 3  # the selected collection has this many times the words of any unrelated one


@dataclass
class _Collection:
    """Statistics of the items at one key path, without their nested collections."""

    word_count: int = 0
    has_text_key: bool = False  # a key with a common name for texts has words
    has_requested_key: bool = False


def find_record_path(
    values: Sequence[Any], context: ReadContext, source_name: str, *, is_wrapper: bool = False
) -> KeyPath:
    """Return the path from each of `values` to its records, which is empty if `values` are the records.

    `is_wrapper` is true if `values` is the one object of a file, whose own strings are presumably metadata.
    """
    if not any(isinstance(value, dict) and {list, dict} & set(map(type, value.values())) for value in values):
        return ()
    if not (is_wrapper or context.requested_columns) and isinstance(values[0], dict) and "text" in values[0]:
        return ()
    requested_keys = {normalize_name(name.rpartition(".")[2]) for name in context.requested_columns}
    collections = _measure_collections(values, requested_keys, is_wrapper)
    root = collections.get((), _Collection())
    if not is_wrapper and (root.has_text_key or root.has_requested_key):
        return ()
    requested = {path: item for path, item in collections.items() if item.has_requested_key}
    word_counts = Counter({path: item.word_count for path, item in (requested or collections).items()})
    if is_wrapper:
        word_counts[()] //= _METADATA_DISCOUNT
    if not word_counts.total():
        return ()
    path, max_count = word_counts.most_common(1)[0]
    # Records with their own texts, such as posts, take precedence over their nested ones, such as comments.
    for length in range(is_wrapper, len(path)):
        parent = collections.get(path[:length])
        if parent and parent.word_count and (parent.has_text_key or _DOMINANCE * parent.word_count > max_count):
            path = path[:length]
            break
    unrelated_paths = [
        other_path
        for other_path, count in word_counts.items()
        if count and other_path[: len(path)] != path[: len(other_path)]
    ]
    # Of lists with similar amounts of prose, the least nested one is the data, as in the responses of web APIs.
    candidates = [path, *(other for other in unrelated_paths if _DOMINANCE * word_counts[other] > max_count)]
    path, *rivals = (candidate for candidate in candidates if len(candidate) == min(map(len, candidates)))
    if rivals:
        names = format_list([_format_key_path(candidate) for candidate in (path, *rivals)])
        raise InputError(f"{source_name} has several lists of records ({names}); save one to a separate file.")
    if other_names := [_format_key_path(other) for other in (candidates[0], *unrelated_paths) if other != path]:
        context.warning_messages.append(
            f"{source_name}: read the records in {_format_key_path(path)!r:.60}, "
            f"not those in {format_list(other_names)}."
        )
    return path


def _format_key_path(path: KeyPath) -> str:
    return ".".join(key for key in path if key is not None)


def iterate_records(value: Any, path: KeyPath, inherited: dict[str, Any] | None = None) -> Iterator[Any]:
    """Yield the items at `path`. Each inherits the scalar fields of its ancestors, under names such as parent.title."""
    if not path:
        yield value | inherited if inherited and isinstance(value, dict) else value
    elif path[0] is not None:
        if isinstance(value, dict) and path[0] in value:
            fields = {PARENT_PREFIX + key: field for key, field in value.items() if not isinstance(field, list | dict)}
            yield from iterate_records(value[path[0]], path[1:], (inherited or {}) | fields)
    elif isinstance(value, list):
        for item in value:
            yield from iterate_records(item, path[1:], inherited)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_record = len(path) == 1 and isinstance(item, dict)
            yield from iterate_records({"id": key, **item} if is_record else item, path[1:], inherited)


def _measure_collections(
    values: Iterable[Any], requested_keys: set[str], is_wrapper: bool
) -> dict[KeyPath, _Collection]:
    collections: defaultdict[KeyPath, _Collection] = defaultdict(_Collection)
    weight = 1  # the number of items that each visited item represents

    def visit_value(value: Any, path: KeyPath, collection_path: KeyPath, budget: int) -> None:
        """`budget` bounds the work: it is divided among the sampled items of a collection."""
        if isinstance(value, str):
            collection, key = collections[collection_path], normalize_name((path and path[-1]) or "")
            word_count = estimate_word_count(value)
            collection.has_requested_key |= key in requested_keys
            collection.has_text_key |= bool(word_count) and key in TEXT_NAMES and key != "description"
            collection.word_count += weight * word_count if word_count >= _MIN_PROSE_WORDS or key in TEXT_NAMES else 0
        elif len(path) > 2 * MAX_NESTING:
            return
        elif (items := _get_items(value, path, is_wrapper and None not in path)) is not None:
            visit_items(items, (*path, None), budget)
        elif isinstance(value, dict):
            for key, field in value.items():
                visit_value(field, (*path, key), collection_path, budget)
        elif isinstance(value, list):
            for item in islice(value, 100):
                visit_value(item.get("text") if isinstance(item, dict) else item, path, collection_path, budget)

    def visit_items(items: list[Any], path: KeyPath, budget: int) -> None:
        nonlocal weight
        step = -(-len(items) // max(min(budget, SAMPLE_ROWS), 3)) or 1
        weight *= step
        for item in items[::step]:
            visit_value(item, path, path, budget * step // len(items))
        weight //= step

    visit_items(list(values), (), _MAX_SAMPLED_ITEMS)
    return collections


def _get_items(value: Any, path: KeyPath, allows_strings: bool) -> list[Any] | None:
    """Return the items of a list, or of an object that is keyed by ids. Tokens and rich text are not items."""
    if isinstance(value, list):
        item_types = set(map(type, value[:100]))
        has_records = bool(item_types & {dict, list}) and str not in item_types
        return value if (has_records or allows_strings) and path[-1:] not in (("text",), ("tokens",)) else None
    if isinstance(value, dict) and len(value) > 2:
        first_items = list(islice(value.values(), 20))
        if all(isinstance(item, dict) and item for item in first_items):
            shared_keys = set.intersection(*map(set, first_items))
            return list(value.values()) if 2 * len(shared_keys) >= len(first_items[0]) else None
    return None
