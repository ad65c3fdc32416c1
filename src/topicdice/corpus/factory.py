"""Select where a corpus is stored: in memory, on this machine's disk, or on a cluster."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import length_hint
from pathlib import Path
from typing import Any

from topicdice.core.errors import InputError, Parameter
from topicdice.core.formatting import format_install_hint
from topicdice.core.types import StrPath
from topicdice.corpus import memory_budget
from topicdice.corpus.in_memory import InMemoryCorpus
from topicdice.corpus.loader import INSPECTED_DOCUMENT_COUNT, SHARD_BYTES, CorpusLoader
from topicdice.corpus.partitioned import PartitionedCorpus
from topicdice.corpus.protocol import Corpus
from topicdice.io.readers.counts import read_counts
from topicdice.io.readers.documents import DocumentReader, Documents, get_source_paths
from topicdice.io.readers.file_splits import partition_input
from topicdice.io.readers.formats import TABLE_SUFFIXES
from topicdice.io.readers.streams import get_suffix
from topicdice.models.capabilities import get_capabilities
from topicdice.runtime.memory import get_usable_bytes, parse_bytes
from topicdice.runtime.partitions import SOURCE, LocalPartitionSet, Partition, SpillStorage
from topicdice.runtime.thread_pool import ThreadPool, resolve_thread_count
from topicdice.text.vectorizer import Vectorizer


@dataclass
class StorageOptions:
    """The options of `fit` that determine where it runs and do not affect its result."""

    memory: int | str | None = None
    cluster: Any = None
    spill_directory: StrPath | None = None


def load_corpus(
    loader: CorpusLoader,
    estimator: Any,
    storage: StorageOptions,
    workload: memory_budget.Workload,
    *,
    fitted_vectorizer: Vectorizer | None = None,
) -> Corpus:
    """Read the loader's input and fit its vectorizer. `estimator` serves only to estimate the memory use.

    With `fitted_vectorizer`, texts that fit in memory are counted by that, and the loader's vectorizer stays unfitted.
    """
    reader, vectorizer, is_limited = loader.reader, loader.vectorizer, storage.memory is not None
    limit = get_usable_bytes() if storage.memory is None else parse_bytes(storage.memory)
    if (directory := storage.spill_directory) is not None and not Path(directory).expanduser().is_dir():
        raise InputError(
            t"{Parameter('scratch')}={os.fspath(directory)!r} is not a directory; create it or pass an existing one."
        )
    spill_directory = os.fspath(Path(directory).expanduser()) if directory else None
    if storage.cluster is not None or hasattr(reader.source, "__dask_graph__"):
        return _load_on_cluster(loader, estimator, storage, spill_directory)
    budget = memory_budget.MemoryBudget(limit, resolve_thread_count(vectorizer.n_jobs), workload)
    if is_limited:
        budget.check_input(reader)
    source: Any = read_counts(reader.source, loader.vocabulary, reader.read_options)
    if source is None and is_limited:
        source = _inspect_first_batches(budget.check_batches(reader.iterate_batches()), loader)
    elif source is None:
        source, fits_in_memory = _prefetch_batches(reader.iterate_batches(), limit, estimator, loader.split)
        if fits_in_memory:
            documents = Documents()
            for batch in source:
                documents.extend(batch)
            loader.inspect_documents(documents, True)
            return InMemoryCorpus.from_documents(
                documents, fitted_vectorizer or vectorizer, loader.split, fit_vectorizer=fitted_vectorizer is None
            )
        source = _inspect_first_batches(source, loader)
    elif not is_limited and memory_budget.estimate_in_memory_fit_bytes(source.matrix, estimator) < limit:
        loader.set_matrix_vocabulary(source.matrix.shape[1], source.words)
        return InMemoryCorpus.from_matrix(source.matrix)
    partitions = LocalPartitionSet(Partition(storage=SpillStorage(spill_directory), datasets={SOURCE: [source]}))
    del source
    with ThreadPool(vectorizer.n_jobs) as thread_pool:
        layout = loader.load_partitions(partitions, thread_pool, budget.check_forms)
    return PartitionedCorpus(partitions, layout, vectorizer, budget)


def convert_file_names(data: Any) -> Any:
    """Return `data` as paths if it is a list of strings with the suffixes of input files, and otherwise unchanged."""
    is_file_list = isinstance(data, list | tuple) and len(data) > 0 and all(map(_is_file_name, data))
    return [Path(name) for name in data] if is_file_list else data


def _is_file_name(name: Any) -> bool:
    return isinstance(name, str) and len(name) < 1000 and get_suffix(Path(name)) in TABLE_SUFFIXES


def _load_on_cluster(
    loader: CorpusLoader, estimator: Any, storage: StorageOptions, spill_directory: str | None
) -> PartitionedCorpus:
    try:
        from topicdice.runtime.cluster import ClusterPartitionSet, Connection, list_dask_partitions
    except ImportError:
        raise InputError(f"A cluster needs Dask; {format_install_hint('cluster')}.") from None
    if storage.memory is not None:
        raise InputError(t"Workers always stream, within their Dask memory limit; omit {Parameter('memory')}.")
    if not get_capabilities(estimator).accepts_partitions:
        cause = memory_budget.describe_in_memory_requirement(estimator)
        raise InputError(t"{cause}; use one of those, or omit {Parameter('cluster')}.")
    source = loader.reader.source
    if not get_source_paths(source) and not hasattr(source, "__dask_graph__"):
        raise InputError("Workers read the documents themselves; give a cluster files, or a Dask collection.")
    connection = Connection(storage.cluster)

    def load_sources(sources: list[Any]) -> PartitionedCorpus:
        partitions = ClusterPartitionSet(connection, sources, spill_directory)
        with ThreadPool(loader.vectorizer.n_jobs) as thread_pool:
            layout = loader.load_partitions(partitions, thread_pool)
        return PartitionedCorpus(partitions, layout, loader.vectorizer, map_on_workers=connection.map)

    try:
        if not get_source_paths(source):
            return load_sources(list_dask_partitions(source))
        if memory_budget.list_count_files(source) or loader.vocabulary is not None:
            return load_sources([[path.expanduser().absolute() for path in get_source_paths(source)]])
        split_groups = partition_input(loader.reader, connection.map)
        try:
            return load_sources(split_groups)
        except InputError:  # an unbalanced quote can misalign a file split, whose line numbers are also relative
            if loader.has_read_input or not any(split.prefix_row_count for splits in split_groups for split in splits):
                raise
        return load_sources(
            partition_input(DocumentReader(source, loader.reader.read_options), connection.map, split_files=False)
        )
    except BaseException:
        connection.close()
        raise


def _inspect_first_batches(batches: Iterator[Documents], loader: CorpusLoader) -> Iterator[Documents]:
    """Pass the first documents to `loader.inspect_documents`, and return all batches."""
    prefetched: deque[Documents] = deque()
    documents, character_count = Documents(), 0
    while len(documents.ids) < INSPECTED_DOCUMENT_COUNT and character_count < SHARD_BYTES:
        if not (batch := next(batches, None)):
            break
        prefetched.append(batch)
        documents.extend(Documents(batch.ids, batch.texts))
        character_count += sum(map(length_hint, batch.texts))
    loader.inspect_documents(documents, False)
    return chain((prefetched.popleft() for _ in range(len(prefetched))), batches)


def _prefetch_batches(batches: Iterator[Documents], limit: int, estimator: Any, split: Any) -> tuple[Iterator, bool]:
    """Read until the input ends or exceeds `limit`. Return all batches, and whether they fit in memory."""
    prefetched: deque[Documents] = deque()
    size = 0.0
    while (is_safe := memory_budget.is_safe_in_memory(size, estimator, limit)) and (batch := next(batches, None)):
        prefetched.append(batch)
        size += memory_budget.estimate_document_bytes(batch, estimator, split)
    return chain((prefetched.popleft() for _ in range(len(prefetched))), batches), is_safe
