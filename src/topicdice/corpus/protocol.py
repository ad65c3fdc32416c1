"""The interface through which the pipeline uses a training corpus, wherever it is stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from topicdice.corpus.partition import CorpusPartition, CountedBatch
from topicdice.io.readers.documents import Documents
from topicdice.text.vectorizer import Vectorizer

ALL_EMPTY_MESSAGE = "Every document is empty; give counts that are not all zero."


class Corpus(Protocol):
    """Counted documents in one or more partitions.

    The *training rows* are the non-empty documents or passages without the repeats of long texts.
    """

    document_count: int
    is_in_memory: bool  # whether it is a single batch in this process

    def get_training_counts(self, estimator: Any) -> Any:
        """Return the training rows in a form that `estimator` accepts. Raise if its fit exceeds the memory budget."""

    def sample_counts(self, estimator: Any) -> Any:
        """Return evenly spaced training rows as a CSR matrix, after the same check."""

    def sample_texts(self) -> list[Any]:
        """Return distinct texts from the start of the input; none for a count matrix."""

    def sum_word_counts(self) -> np.ndarray:
        """Return the column sums of the training rows."""

    def get_columns(self, column_requests: Sequence[str]) -> dict[str, list[Any]]:
        """Return the metadata columns in input order. Those that no request can denote may be empty."""

    def apply_vocabulary(self, vectorizer: Vectorizer, current_words: Sequence[str]) -> None:
        """Count by the vocabulary of `vectorizer` instead of `current_words`. Call it before reading any counts."""

    def get_content(self) -> list[Any]:
        """Return the lists or arrays whose hash identifies an input that is not a file."""

    def can_load_documents(self, estimator: Any, token_count: float) -> bool:
        """Return whether all documents and their results fit in memory together."""

    def load_documents(self) -> Documents | None:
        """Return all texts and columns, or None for a count matrix."""

    def reduce_partitions[T](self, function: Callable[..., T], merge_results: Callable[[T, T], T], *args: Any) -> T:
        """Call `function(partition, *args)` where each partition is stored, and merge the results in input order."""

    def iterate_partitions[T](self, function: Callable[..., Iterable[T]], *args: Any) -> Iterator[T]:
        """Yield the items of `function(partition, *args)` in input order. They may be memory-mapped."""

    def collect_partitions[T](self, function: Callable[..., Iterable[T]], *args: Any) -> list[T]:
        """Return the items of `iterate_partitions`, in memory."""
        return list(self.iterate_partitions(function, *args))

    def map_files[T](self, function: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
        """Call `function` on each input file, in a process that can read it."""
        return list(map(function, paths))

    def iterate_batches(self) -> Iterator[CountedBatch]:
        return self.iterate_partitions(CorpusPartition.iterate_batches)

    def get_training_row_indices(self) -> np.ndarray:
        """Return the input row of each row of `get_training_counts`, which aligns per-document arrays with them."""
        return np.concatenate(self.collect_partitions(CorpusPartition.iterate_training_row_indices))
