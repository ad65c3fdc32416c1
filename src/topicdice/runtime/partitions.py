"""A corpus as a set of partitions, each owned by one process.

One machine has a single partition, in memory or on disk; a cluster has many. Every operation on a corpus is a *job*,
`job(partition, thread_pool, *args)`, whose results are combined in partition order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from numpy.typing import NDArray

from topicdice.runtime.batch_store import BatchStore, DiskBatchStore, MemoryBatchStore, SpillFile
from topicdice.runtime.thread_pool import ThreadPool

Job = Callable[..., Any]


@dataclass(frozen=True)
class DatasetKey[Dataset]:
    """The key and the type of a partition's dataset. Each is declared in the module that produces the data."""

    name: str


SOURCE: DatasetKey[BatchStore[Any]] = DatasetKey("source")  # one item: the partition's input
COUNTS: DatasetKey[Iterable[Any]] = DatasetKey("counts")  # the CSR matrices of the training rows


class SpillStorage:
    """The spill files of one process. Stores with the same name share a file, which is deleted with the last one."""

    def __init__(self, directory: str | None) -> None:
        self._directory = directory
        self._spill_files: WeakValueDictionary[str, SpillFile] = WeakValueDictionary()

    def create_store(self, name: str) -> DiskBatchStore:
        spill_file = self._spill_files.get(name) or SpillFile(self._directory)
        self._spill_files[name] = spill_file
        return DiskBatchStore(spill_file)


@dataclass
class Partition:
    """Consecutive documents, and the datasets that jobs have derived from them."""

    index: int = 0
    storage: SpillStorage | None = None  # None keeps everything in memory
    datasets: dict[DatasetKey, Any] = field(default_factory=dict)

    def __getitem__[Dataset](self, key: DatasetKey[Dataset]) -> Dataset:
        return self.datasets[key]

    def __setitem__[Dataset](self, key: DatasetKey[Dataset], dataset: Dataset) -> None:
        self.datasets[key] = dataset

    def create_store[Item](self, key: DatasetKey[Iterable[Item]]) -> BatchStore[Item]:
        """Replace the dataset `key` by an empty batch store, and return that."""
        self.datasets[key] = self.storage.create_store(key.name) if self.storage else MemoryBatchStore()
        return self.datasets[key]

    def pop_dataset[Dataset](self, key: DatasetKey[Dataset]) -> Dataset:
        return self.datasets.pop(key)

    def drop_dataset(self, key: DatasetKey) -> None:
        """Remove the dataset `key` if it exists."""
        self.datasets.pop(key, None)


class PartitionSet(ABC):
    """All partitions of a corpus. Each starts with the dataset SOURCE, which describes its input."""

    @abstractmethod
    def map_reduce(
        self,
        thread_pool: ThreadPool,
        job: Job,
        combine: Job,
        *args: Any,
        accumulators: Sequence[NDArray] = (),
        finalize: Job | None = None,
    ) -> Any:
        """Run `job` on every partition, and merge the results by `combine(left, right)`, which may modify `left`.

        The job may add to the arrays `accumulators`, which `args` references, and must not modify other arguments.
        `finalize(result, thread_pool)` reduces the size of the result in the process that holds it.
        """

    @abstractmethod
    def stream_results(self, thread_pool: ThreadPool, job: Callable[..., Iterable[Any]], *args: Any) -> Iterator[Any]:
        """Yield the items that `job` yields, in partition order."""

    def map_partitions(self, thread_pool: ThreadPool, job: Job, *args: Any) -> list[Any]:
        """Return the result of `job` on each partition."""
        return self.map_reduce(thread_pool, _wrap_in_list, list.__iadd__, job, args)

    def drop_dataset(self, thread_pool: ThreadPool, key: DatasetKey) -> None:
        """Remove the dataset `key` from every partition."""
        self.map_partitions(thread_pool, _drop_dataset, key)


class LocalPartitionSet(PartitionSet):
    """A single partition in this process."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition

    def map_reduce(
        self,
        thread_pool: ThreadPool,
        job: Job,
        combine: Job,
        *args: Any,
        accumulators: Sequence[NDArray] = (),
        finalize: Job | None = None,
    ) -> Any:
        result = job(self.partition, thread_pool, *args)
        return finalize(result, thread_pool) if finalize else result

    def stream_results(self, thread_pool: ThreadPool, job: Callable[..., Iterable[Any]], *args: Any) -> Iterator[Any]:
        yield from job(self.partition, thread_pool, *args)


@dataclass
class PartitionedCounts:
    """A document-word matrix that each partition stores under COUNTS, as a sequence of CSR matrices."""

    partitions: PartitionSet
    vocabulary_size: int
    sizes: list[tuple[int, int]]  # the document count and cell count of each partition

    @classmethod
    def from_partitions(
        cls, partitions: PartitionSet, vocabulary_size: int, thread_pool: ThreadPool
    ) -> PartitionedCounts:
        return cls(partitions, vocabulary_size, partitions.map_partitions(thread_pool, _get_partition_size))

    @property
    def shape(self) -> tuple[int, int]:
        return sum(document_count for document_count, _ in self.sizes), self.vocabulary_size

    @property
    def nnz(self) -> int:
        return sum(cell_count for _, cell_count in self.sizes)


def _wrap_in_list(partition: Partition, thread_pool: ThreadPool, job: Job, args: tuple) -> list[Any]:
    return [job(partition, thread_pool, *args)]


def _drop_dataset(partition: Partition, thread_pool: ThreadPool, key: DatasetKey) -> None:
    partition.drop_dataset(key)


def _get_partition_size(partition: Partition, thread_pool: ThreadPool) -> tuple[int, int]:
    sizes = [(counts.shape[0], counts.nnz) for counts in partition[COUNTS]]
    return sum(document_count for document_count, _ in sizes), sum(cell_count for _, cell_count in sizes)
