"""The operations of a topic tree: labels as input, and the probabilities of its nodes as output."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from topicdice.core.errors import InputError, Parameter
from topicdice.core.fit_inputs import FitInputs
from topicdice.core.formatting import format_count
from topicdice.core.tree import Tree
from topicdice.corpus.batch import DocumentBatch, Results
from topicdice.corpus.protocol import Corpus
from topicdice.io.readers.documents import DocumentReader
from topicdice.io.readers.table import Table, deduplicate_names, normalize_name
from topicdice.io.readers.taxonomy import are_integer_labels, format_labels
from topicdice.io.writers.csv_files import escape_cell, open_csv, write_probabilities
from topicdice.models.capabilities import get_capabilities
from topicdice.pipeline.state import FittedState
from topicdice.pipeline.transform import ReadKeywords, assign_batches


def get_tree(state: FittedState) -> Tree:
    if state.topics.tree is None:
        raise InputError(f"{type(state.estimator).__name__} has no tree of topics; use HPLSA or MASHA.")
    return state.topics.tree


def compute_node_probabilities(state: FittedState, data: Any, read_keywords: ReadKeywords) -> np.ndarray:
    tree, batches = get_tree(state), assign_batches(state, data, read_keywords)
    probabilities = [tree.node_probabilities(results.doc_topic) for *_, results in batches]
    return np.concatenate([np.zeros((0, len(tree.names))), *probabilities])


def write_node_probabilities(path: Path, tree: Tree, batches: Iterable[Results]) -> Iterator[Results]:
    """Yield each batch after writing its documents' probabilities for every node."""
    with open_csv(path, map(escape_cell, deduplicate_names(["id", *tree.names]))) as file:
        for results in batches:
            write_probabilities(file, map(escape_cell, results.ids), tree.node_probabilities(results.doc_topic))
            yield results


def select_labeled_rows(
    estimator: Any, corpus: Corpus, reader: DocumentReader, y: Any, label_column: str | None
) -> FitInputs | None:
    """Return the labeled rows, or None for an unsupervised fit. A long text occurs once for each of its labels."""
    if not get_capabilities(estimator).accepts_labels:
        if label_column is not None:
            name = type(estimator).__name__
            raise InputError(t"{name} does not learn from labels; set {Parameter('estimator')} to HPLSA or MASHA.")
        return None
    if label_column is None and y is None:
        return None
    if not corpus.is_in_memory:
        raise InputError(t"Labels need all the texts in memory; omit {Parameter('memory')}, or pass fewer documents.")
    [(batch, counts, nonempty_mask, _)] = corpus.iterate_batches()
    if label_column is not None:
        labels = _read_label_column(batch, str(label_column), reader.resolved_options.text)
    elif not (labels := estimator.extract_labels(y, len(batch.ids))):
        return None
    estimator.build_taxonomy(labels)  # validates here, so that an error names the document's row in the input
    if unlabeled_count := labels.count(""):
        reader.warning_messages.append(
            f"{format_count(unlabeled_count, 'document')} without a label: assigned, but not learned from."
        )
    rows = range(len(labels)) if batch.rows is None else batch.rows
    short_mask = batch.compute_short_mask() if batch.texts else np.ones(len(rows), bool)
    pairs, seen_pairs = [], set()
    for index, row, is_short in zip(batch.row_indices, rows, short_mask, strict=True):
        if labels[row] and (is_short or (index, labels[row]) not in seen_pairs):
            pairs.append(pair := (index, labels[row]))
            seen_pairs.add(pair)
    if not any(nonempty_mask[index] for index, _ in pairs):
        raise InputError("No labelled document has any words; label non-empty documents.")
    label_type = int if label_column is None and are_integer_labels(y) else str
    return FitInputs(counts.matrix[[index for index, _ in pairs]], [label_type(label) for _, label in pairs])


def _read_label_column(batch: DocumentBatch, name: str, text_columns: Iterable[str]) -> list[str]:
    if normalize_name(name) in map(normalize_name, text_columns):
        raise InputError(
            t"The column {name!r} cannot be both the labels and the texts; select the texts with {Parameter('text')}."
        )
    if not batch.columns:
        raise InputError("The input has no columns beside its texts and ids; give one with a column of labels.")
    header = Table("The input", list(batch.columns), iter(()))
    return format_labels(batch.columns[header.names[header.get_column_index(name, Parameter("label"))]])
