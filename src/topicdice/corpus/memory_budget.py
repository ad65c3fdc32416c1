"""Estimates of a fit's memory use, in bytes. The constants are slightly above measured peaks."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import length_hint
from typing import Any, NamedTuple

from topicdice.backends.cpu.collapsed import MAX_DENSE_BYTES
from topicdice.core.arrays import get_padded_width
from topicdice.core.errors import InputError, Parameter
from topicdice.io.readers.counts import is_counts_path
from topicdice.io.readers.documents import DocumentReader, Documents, get_source_paths
from topicdice.io.readers.file_splits import estimate_decompressed_size
from topicdice.io.readers.formats import get_format
from topicdice.io.readers.streams import resolve_existing_path
from topicdice.models.capabilities import get_capabilities
from topicdice.runtime.blocks import BLOCK_BYTES
from topicdice.runtime.memory import format_bytes

BASE_BYTES = 370e6  # Python, the libraries, and the compilation of the kernels
_SEGMENTER_BYTES = 70e6  # the Chinese dictionary
_THREAD_BYTES, _MAX_BUSY_THREADS = 6e6, 16  # a thread's allocator arena, and the number of threads that fill one
_WORD_TABLE_COUNT = 6  # float32 word-topic tables
_WORK_BUFFER_BYTES = 1.4 * BLOCK_BYTES  # for a block, a shard or a sample
_MAX_BATCH_PROPORTIONS = 2**21
_ASSUMED_TOPIC_COUNT = 100  # until the topic count is selected
_COUNT_FILE_EXPANSION = 8  # bytes of memory per byte of the file
_FORM_BYTES = 300  # per form during vocabulary selection, and per word afterwards
_MEMORY = Parameter("memory")


class Workload(NamedTuple):
    """What a fit computes in addition to one run of the estimator."""

    runs: int
    column_count: int  # metadata columns by which topics are compared
    estimate_report_bytes: Callable[[Any, int, int], float]  # from the counts, padded topic count and `column_count`


@dataclass
class MemoryBudget:
    """The memory limit of a fit on this machine's disk. Each check raises before a stage would exceed it."""

    limit: int
    thread_count: int
    workload: Workload
    metadata_bytes: float = 0  # of all metadata columns, if they were loaded
    _max_batch_bytes: float = 0  # batches are loaded again to assign their documents

    def check_input(self, reader: DocumentReader) -> None:
        """Check the base memory and the files that cannot be streamed, before reading."""
        if self.limit < self._base_bytes:
            raise InputError(t"A fit needs at least {_format_limit(self._base_bytes)} of memory; raise {_MEMORY}.")
        if files := list_count_files(reader.source):
            sizes = {file: estimate_decompressed_size(file) * _COUNT_FILE_EXPANSION for file in files if file.is_file()}
        else:
            files = [
                file
                for _, paths, _ in DocumentReader(reader.source, reader.read_options).iterate_paths()
                for file in paths
            ]
            sizes = {file: estimate_decompressed_size(file) * get_format(file).memory_factor for file in files}
        for file, size in sizes.items():
            if (required_bytes := self._base_bytes + size) > self.limit:
                raise InputError(
                    t"{file} has a format that is read at once, which takes about {_format_limit(required_bytes)}; "
                    t"raise {_MEMORY}, or give texts as CSV, JSON Lines, Parquet or plain text."
                )

    def check_batches(self, batches: Iterable[Documents]) -> Iterator[Documents]:
        """Yield the batches, checking each before it is tokenized."""
        for batch in batches:
            text_sizes = list(_estimate_text_bytes(batch.texts, 16))
            metadata_bytes = sum(
                200 * len(cells) + 4 * sum(map(length_hint, cells)) for cells in batch.columns.values()
            )
            size = sum(text_sizes) + metadata_bytes
            self._max_batch_bytes = max(self._max_batch_bytes, size)
            self.metadata_bytes += metadata_bytes
            if (required_bytes := self._base_bytes + size) > self.limit:
                max_size, document_id = max(zip(text_sizes, batch.ids, strict=True))
                remedy = f", or split document {document_id!r:.60} into several" * (max_size > size / 2)
                raise InputError(
                    t"Reading these documents needs about {_format_limit(required_bytes)} of memory, and the limit is "
                    t"{format_bytes(self.limit)}; raise {_MEMORY}{remedy}."
                )
            yield batch

    def check_forms(self, form_count: int) -> None:
        """Check the word forms from which the vocabulary is selected."""
        if self._base_bytes + _FORM_BYTES * form_count > self.limit:
            raise InputError(
                t"The texts have at least {form_count:,} different words, too many for "
                t"{format_bytes(self.limit)} of memory; "
                t"raise {_MEMORY}, or remove ids and codes from the texts."
            )

    def check_fit(self, counts: Any, estimator: Any) -> None:
        """Check the fit, the assignment of the documents and the report."""
        (row_count, vocabulary_size), width = counts.shape, get_padded_width(topic_count := _get_topic_count(estimator))
        runs, column_count, estimate_report_bytes = self.workload
        can_stream, row_bytes = get_capabilities(estimator).accepts_partitions, _estimate_row_bytes(counts, estimator)
        table_bytes = _estimate_table_bytes(vocabulary_size, estimator)
        table_bytes += 8 * vocabulary_size * width * (runs + 1 if runs > 1 else 0)
        resident_bytes = self._base_bytes + _FORM_BYTES * vocabulary_size + 16 * row_count * (1 + column_count)
        fit_bytes = max(min(_WORK_BUFFER_BYTES, row_bytes / 2) if can_stream else row_bytes, self._max_batch_bytes)
        report_bytes = estimate_report_bytes(counts, width, column_count)
        if (required_bytes := resident_bytes + table_bytes + max(fit_bytes, report_bytes)) <= self.limit:
            return
        required_limit = _format_limit(required_bytes)
        if not can_stream and resident_bytes + table_bytes + row_bytes > self.limit:
            cause = describe_in_memory_requirement(estimator)
            raise InputError(f"{cause}; use one of those, or give it about {required_limit} of memory.")
        can_shrink = resident_bytes + fit_bytes < self.limit
        remedy = t", or lower {Parameter('n_components')} or {Parameter('max_features')}" if can_shrink else ""
        raise InputError(
            t"{topic_count:,} topics over {vocabulary_size:,} words need about {required_limit} of memory, "
            t"and the limit is {format_bytes(self.limit)}; raise {_MEMORY}{remedy}."
        )

    @property
    def _base_bytes(self) -> float:
        thread_bytes = _THREAD_BYTES * min(self.thread_count, _MAX_BUSY_THREADS)
        return BASE_BYTES + thread_bytes + _SEGMENTER_BYTES * ("rjieba" in sys.modules)


def compute_max_batch_rows(estimator: Any) -> int:
    """Return the maximum number of documents or passages in a batch."""
    return max(_MAX_BATCH_PROPORTIONS // get_padded_width(_get_topic_count(estimator)), 1)


def estimate_document_bytes(documents: Documents, estimator: Any, split: Any) -> float:
    """Estimate what `documents` add to an in-memory fit."""
    text_bytes = sum(_estimate_text_bytes(documents.texts, 24))  # Chinese yields more non-zero counts per character
    passage_count = 0 if split is None else text_bytes / (50 * (split if isinstance(split, int) else 30))
    bytes_per_row = _estimate_bytes_per_row(estimator) + 100 * len(documents.cells)
    return text_bytes + (len(documents.ids) + passage_count) * bytes_per_row


def is_safe_in_memory(size: float, estimator: Any, limit: int) -> bool:
    """Return whether documents of `size` bytes leave half of `limit` free, and enough for LDA's dense store."""
    store_bytes = min(
        MAX_DENSE_BYTES, size / 100 * 2 * get_padded_width(_get_topic_count(estimator))
    )  # 2 per topic and cell
    return BASE_BYTES + size + max(BASE_BYTES + size, store_bytes) < limit


def estimate_in_memory_fit_bytes(counts: Any, estimator: Any) -> float:
    return BASE_BYTES + _estimate_table_bytes(counts.shape[1], estimator) + _estimate_row_bytes(counts, estimator)


def estimate_loaded_bytes(shape: tuple[int, int], token_count: float, estimator: Any) -> float:
    """Estimate a fitted model with all texts and proportions of a corpus of `shape`, and a workbook of them."""
    document_bytes = 60 * token_count + shape[0] * (1000 + _estimate_bytes_per_row(estimator))
    return BASE_BYTES + _estimate_table_bytes(shape[1], estimator) + document_bytes


def list_count_files(source: Any) -> list[Any]:
    """Return the paths of `source` that contain count matrices."""
    return list(filter(is_counts_path, map(resolve_existing_path, get_source_paths(source))))


def describe_in_memory_requirement(estimator: Any) -> str:
    name = "Online LDA" if get_capabilities(estimator).is_online else type(estimator).__name__
    return f"{name} needs all the counts in memory, unlike the default LDA, PLSA and the mixture"


def _format_limit(size: float) -> str:
    """Round `size` up, so that the result is a sufficient value of `memory`."""
    step = 1e7 if size < 1e10 else 1e8
    return format_bytes(-(-size // step) * step)


def _estimate_text_bytes(texts: list[Any], non_ascii_bytes: int) -> Iterator[int]:
    """Yield each text's size, with `non_ascii_bytes` per character unless it is ASCII. Each list token is an object."""
    for text in texts:
        yield length_hint(text) * ((8 if text.isascii() else non_ascii_bytes) if isinstance(text, str) else 120)


def _estimate_table_bytes(vocabulary_size: int, estimator: Any) -> float:
    return _WORD_TABLE_COUNT * 4 * vocabulary_size * get_padded_width(_get_topic_count(estimator))


def _estimate_row_bytes(counts: Any, estimator: Any) -> float:
    cell_bytes = 60 + get_capabilities(estimator).estimate_cell_bytes(counts.nnz)
    return counts.nnz * cell_bytes + counts.shape[0] * _estimate_bytes_per_row(estimator)


def _estimate_bytes_per_row(estimator: Any) -> int:
    return 200 + 32 * get_padded_width(_get_topic_count(estimator))


def _get_topic_count(estimator: Any) -> int:
    return int(get_capabilities(estimator).topic_count or _ASSUMED_TOPIC_COUNT)
