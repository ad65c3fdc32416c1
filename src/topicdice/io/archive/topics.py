"""Read topics and components from a model file without building the model."""

from typing import Any

import numpy as np

from topicdice.core.components import Components, split_factors
from topicdice.core.errors import InputError
from topicdice.core.topics import Topics
from topicdice.core.types import StrPath
from topicdice.io.archive.container import CORRUPT_FILE_ERRORS, build_corruption_error, read_archive
from topicdice.io.archive.schema import ESTIMATOR_KIND, RECOMMENDER_KIND, SEARCH_INDEX_KIND
from topicdice.io.archive.tree import decode_tree


def read_topics(path: StrPath) -> Topics:
    """Read the topics of a model file without building the model."""
    return extract_topics(path, *read_archive(path))


def extract_topics(path: StrPath, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Topics:
    if (kind := header.get("kind")) in (SEARCH_INDEX_KIND, RECOMMENDER_KIND):
        raise InputError(f"{path} is a {kind.replace('_', ' ')}; pass the model that `topicdice fit` wrote.")
    try:
        return decode_topics(header, arrays)
    except (*CORRUPT_FILE_ERRORS, IndexError) as error:
        raise build_corruption_error(path) from error


def extract_components(path: StrPath, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Components:
    """Return the components of a model file without building the model."""
    try:
        return decode_components(header, arrays)
    except (*CORRUPT_FILE_ERRORS, IndexError) as error:
        raise build_corruption_error(path) from error


def decode_topics(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Topics:
    """Raise one of `CORRUPT_FILE_ERRORS` if `header` and `arrays` are inconsistent."""
    components, results = arrays["components_"], header["estimator"]["results"]
    tree = decode_tree(results["tree_"], arrays) if "tree_" in results else None
    if header["kind"] == ESTIMATOR_KIND:  # no vocabulary, so column indices serve as words
        uniform_sizes = np.ones(len(components))
        sizes = arrays["doc_topic_"].mean(axis=0) if "doc_topic_" in arrays else arrays.get("weights_", uniform_sizes)
        return Topics.from_components(
            components, list(map(str, range(components.shape[-1]))), sizes / sizes.sum(), tree
        )
    topics = Topics(components, header["vectorizer"]["lexicon"]["words"], arrays["topic_shares"], header["names"])
    topics.token_proportions = token_proportions = arrays.get("topic_token_shares", topics.shares)
    topics.background_columns = header.get("background_columns", [])
    if not (
        components.shape == (len(topics.names), len(topics.vocabulary))
        and topics.shares.shape == token_proportions.shape == (len(topics.names),)
        and all(type(column) is int and 0 <= column < components.shape[1] for column in topics.background_columns)
        and all(
            array.dtype.kind == "f" and np.isfinite(array).all()
            for array in (components, topics.shares, token_proportions)
        )
        and all(isinstance(text, str) for text in (*topics.names, *topics.vocabulary))
    ):
        raise ValueError("the topics are inconsistent with their names or words")
    if (factors := arrays.get("background_factors")) is not None:
        if factors.shape != (len(topics.names), len(topics.background_columns)) or not np.isfinite(factors).all():
            raise ValueError("background_factors has the wrong shape or non-finite values")
        topics.background_factors = factors
    generated_names = (
        header.get("first_names") or Topics.from_components(components, topics.vocabulary, topics.shares).names
    )
    topics.generated_names = [str(name) for name, _ in zip(generated_names, topics.names, strict=True)]
    topics.tokens, topics.tree = max(float(header.get("tokens") or 0), 0) or None, tree
    if "stability" in header:
        topics.stability = [float(stability) for stability, _ in zip(header["stability"], topics.names, strict=True)]
    if "flags" in header:
        topics.flags = [
            list(map(str, topic_flags)) for topic_flags, _ in zip(header["flags"], topics.names, strict=True)
        ]
    return topics


def decode_components(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Components:
    """Raise one of `CORRUPT_FILE_ERRORS` if `header` and `arrays` are inconsistent."""
    columns, items, proportions = header["columns"], header["items"], arrays["weights_"]
    factors = split_factors(arrays["components_"], arrays["other_factors_"], arrays["shape_"])
    counts = [arrays[f"counts_{mode}"] for mode in range(len(factors))]
    if not (
        all(_is_name_list(names) for names in (columns, *items))
        and [(len(values), *proportions.shape) for values in items] == [factor.shape for factor in factors]
        and [(len(values),) for values in items] == [values.shape for values in counts]
        and len(columns) == len(items)
        and all(values.dtype.kind == "f" and np.isfinite(values).all() for values in (proportions, *factors, *counts))
    ):
        raise ValueError("the components are inconsistent with their items")
    item_names = dict(header.get("item_names", {}))
    for column, names in item_names.items():
        if len(names) != len(items[columns.index(column)]) or not all(isinstance(name, str) for name in names):
            raise ValueError("the item names are inconsistent with the items")
    return Components(columns, items, counts, factors, proportions, item_names)


def _is_name_list(names: Any) -> bool:
    return isinstance(names, list) and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
