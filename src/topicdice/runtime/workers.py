"""The code that runs on a Dask worker: jobs on its partitions, and their reduction in a fixed order."""

import pickle
import threading
import uuid
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle
import numpy as np
from distributed import get_worker
from numpy.typing import NDArray

from topicdice import __version__
from topicdice.core.arrays import allocate_empty
from topicdice.core.errors import InputError
from topicdice.runtime.batch_store import BatchStore, pickle_with_buffers
from topicdice.runtime.partitions import SOURCE, DatasetKey, Job, Partition, SpillStorage
from topicdice.runtime.thread_pool import ThreadPool

_sessions: WeakValueDictionary[str, Session] = WeakValueDictionary()


class SessionLostError(Exception):
    """A worker was lost or restarted, so its session no longer exists."""


class Session:
    """The partitions on one worker. As a Dask actor, it is released with its files when its client disconnects."""

    def __init__(self, name: str, client_version: str) -> None:
        if client_version != __version__:
            raise InputError(
                f"A worker has topicdice {__version__} and the client {client_version}; install one version."
            )
        self.storage, self.lock = SpillStorage(get_worker().local_directory), threading.Lock()
        self.partitions: dict[int, Partition] = {}
        self.last_results: dict[range, tuple[str, TaskResult]] = {}  # makes a resubmitted call idempotent
        _sessions[name] = self


class SerializedCall:
    """A serialized job with its arguments. An all-zero buffer is encoded as its size."""

    def __init__(
        self, job: Job, combine: Job, args: tuple, accumulators: Sequence[NDArray], finalize: Job | None
    ) -> None:
        self.name = uuid.uuid4().hex
        self.pickled, buffers = pickle_with_buffers((job, combine, args, accumulators, finalize), cloudpickle.dumps)
        self.buffers = [buffer if _has_nonzero(buffer) else len(buffer) for buffer in buffers]

    def deserialize_job(self) -> tuple[Job, Job, tuple, Sequence[NDArray], Job]:
        return pickle.loads(self.pickled, buffers=map(_copy_aligned, self.buffers))


@dataclass
class TaskResult:
    """The result of a subtree and its changes to the accumulators, or its first error."""

    result: Any = None
    deltas: list[NDArray] = field(default_factory=list)
    error: Exception | None = None


def bisect_range(partition_indices: range) -> tuple[range, range]:
    """Return the two children of a node of the reduction tree, which depends only on the partition count."""
    return partition_indices[: len(partition_indices) // 2], partition_indices[len(partition_indices) // 2 :]


def load_partition(name: str, index: int, source: Any) -> None:
    """Create the partition `index` in a session, with the dataset SOURCE."""
    session = _get_session(name)
    with session.lock:
        session.partitions[index] = Partition(index, session.storage)
        session.partitions[index].create_store(SOURCE).append(source)


def run_call(name: str, partition_indices: range, call: SerializedCall, returns_result: bool) -> TaskResult:
    """Run `call` on a subtree. Each partition starts from the same accumulator values."""
    session = _get_session(name)
    with session.lock:
        if session.last_results.get(partition_indices, (None,))[0] != call.name:
            session.last_results.pop(partition_indices, None)
            session.last_results[partition_indices] = call.name, _execute_call(session, partition_indices, call)
        task_result = session.last_results[partition_indices][1]
    return task_result if returns_result else TaskResult(error=task_result.error)


def merge_results(combine: Job, left: TaskResult, right: TaskResult) -> TaskResult:
    """Merge the results of two subtrees without modifying them, since Dask may reuse them."""
    if left.error or right.error:
        return TaskResult(error=left.error or right.error)
    deltas = list(map(np.add, left.deltas, right.deltas, strict=True))
    return TaskResult(combine(deepcopy(left.result), right.result), deltas)


def finalize_result(call: SerializedCall, task_result: TaskResult) -> TaskResult:
    """Apply the `finalize` function of `call`."""
    if task_result.error:
        return task_result
    try:
        with _create_thread_pool() as thread_pool:
            return TaskResult(call.deserialize_job()[-1](deepcopy(task_result.result), thread_pool), task_result.deltas)
    except (InputError, MemoryError) as error:
        return TaskResult(error=error)


def fetch_item(name: str, index: int, key: DatasetKey[BatchStore[Any]], item_index: int) -> TaskResult:
    """Return one item of a partition's dataset."""
    return TaskResult(_get_session(name).partitions[index][key][item_index])


def _execute_call(session: Session, partition_indices: range, call: SerializedCall) -> TaskResult:
    job, combine, args, accumulators, _ = call.deserialize_job()
    snapshot = [table.copy() if _has_nonzero(table) else table.dtype.type(0) for table in accumulators]
    try:
        with _create_thread_pool() as thread_pool:
            return _SubtreeReducer(
                session, combine, lambda partition: job(partition, thread_pool, *args), accumulators, snapshot
            ).reduce_subtree(partition_indices)
    except (InputError, OSError, MemoryError) as error:  # if raised, Dask would log it with any quoted input text
        return TaskResult(error=error.with_traceback(None))


@dataclass
class _SubtreeReducer:
    """Runs a job on the partitions of a subtree in order, each from the same snapshot of the accumulators."""

    session: Session
    combine: Job
    job: Callable[[Partition], Any]
    accumulators: Sequence[NDArray]
    snapshot: list[Any]
    free_buffers: list[list[NDArray]] = field(default_factory=list)  # reused, since allocation is slower than the sums

    def reduce_subtree(self, partition_indices: range) -> TaskResult:
        if len(partition_indices) > 1:
            left, right = map(self.reduce_subtree, bisect_range(partition_indices))
            for total, delta in zip(left.deltas, right.deltas, strict=True):
                total += delta
            self.free_buffers.append(right.deltas)
            return TaskResult(self.combine(left.result, right.result), left.deltas)
        result = self.job(self.session.partitions[partition_indices.start])
        deltas = self.free_buffers.pop() if self.free_buffers else list(map(np.empty_like, self.accumulators))
        for table, initial_values, delta in zip(self.accumulators, self.snapshot, deltas, strict=True):
            np.subtract(table, initial_values, out=delta)
            table[...] = initial_values
        return TaskResult(result, deltas)


def _has_nonzero(array: NDArray) -> bool:
    return bool(array[:64].any() or array.any())  # the prefix usually decides


def _get_session(name: str) -> Session:
    if (session := _sessions.get(name)) is None:
        raise SessionLostError(get_worker().address)
    return session


def _create_thread_pool() -> ThreadPool:
    return ThreadPool(get_worker().state.nthreads)


def _copy_aligned(buffer: NDArray[np.uint8] | int) -> NDArray[np.uint8]:
    """Return a writable copy of `buffer` that is aligned to a cache line. An integer is the size of a zero buffer."""
    size, content = (buffer, 0) if isinstance(buffer, int) else (len(buffer), buffer)
    memory = allocate_empty(1, size, np.uint8)[0, :size]
    memory[:] = content
    return memory
