"""Partitions that are stored on the workers of a Dask cluster.

Jobs modify a partition's datasets, so they are pinned to its worker. Every call is also appended to a journal. When a
worker is lost, other workers load its partitions and replay the journal, so the result of the fit is unchanged.
"""

import asyncio
import logging
import socket
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
from dask import is_dask_collection
from distributed import Client, KilledWorker
from distributed.comm import get_address_host_port
from numpy.typing import NDArray

from topicdice import __version__
from topicdice.core.errors import InputError, Parameter
from topicdice.runtime import workers
from topicdice.runtime.batch_store import BatchStore
from topicdice.runtime.partitions import DatasetKey, Job, Partition, PartitionSet, SpillStorage
from topicdice.runtime.thread_pool import ThreadPool
from topicdice.runtime.workers import SerializedCall, SessionLostError, TaskResult, bisect_range

CONNECT_TIMEOUT, SCHEDULER_TIMEOUT, WORKER_TIMEOUT = 4, 30, 30
PAUSE_TIMEOUT = 600  # Dask pauses a worker at 80% of its memory limit; after this timeout, it is treated as lost
MAX_ATTEMPTS = 5  # per call, so that a partition that crashes its worker does not crash every worker
_POLL_INTERVAL = 0.5
_RETRYABLE_ERRORS = CancelledError, SessionLostError, KilledWorker, OSError
_OUTPUT_BUFFER: DatasetKey[BatchStore[Any]] = DatasetKey("output_buffer")


class Connection:
    """A client for a scheduler address, which is closed with this object, or the provided or current client."""

    def __init__(self, cluster: Any) -> None:
        if not isinstance(cluster, str | Client | None):
            raise InputError(t"{Parameter('cluster')} must be a Dask Client or an address, not {cluster!r:.60}.")
        self.client: Any = _connect_client(cluster) if isinstance(cluster, str) else cluster or _get_current_client()
        self.close = weakref.finalize(self, _close_client, self.client if isinstance(cluster, str) else None)
        self.address = getattr(self.client.scheduler, "address", "its address")
        self._paused_since: dict[str, float] = {}  # by address, the time at which a worker was first seen paused

    def list_workers(self) -> list[str]:
        """Return the addresses of the workers that are running or have been paused for less than PAUSE_TIMEOUT."""
        try:
            if self.client.status == "running":
                scheduler, timeout = self.client.scheduler, {"callback_timeout": SCHEDULER_TIMEOUT}
                running = self.client.sync(scheduler.ncores_running, **timeout)
                connected, now = self.client.sync(scheduler.ncores, **timeout), time.monotonic()
                self._paused_since = {
                    address: self._paused_since.get(address, now) for address in connected if address not in running
                }
                return sorted(
                    address for address in connected if now - self._paused_since.get(address, now) < PAUSE_TIMEOUT
                )
        except OSError:
            pass
        raise InputError(f"The connection to the Dask scheduler at {self.address} is closed; start it and fit again.")

    def wait_for_workers(self) -> list[str]:
        """Return the addresses of the running workers, after waiting until there is at least one."""
        deadline = time.monotonic() + WORKER_TIMEOUT
        while True:
            available = self.list_workers()
            if running := [address for address in available if address not in self._paused_since]:
                return running
            if not available and self._paused_since:
                raise InputError(
                    f"Every Dask worker has been paused for {PAUSE_TIMEOUT} seconds, as happens near its memory limit; "
                    "raise --memory-limit of `dask worker`, or add workers."
                )
            if not available and time.monotonic() > deadline:
                raise InputError(f"The Dask scheduler has no workers; start some with `dask worker {self.address}`.")
            time.sleep(_POLL_INTERVAL / 5)

    def is_paused(self, address: str) -> bool:
        """Return whether the worker at `address` is paused, and has been for less than PAUSE_TIMEOUT."""
        return address in self.list_workers() and address in self._paused_since

    def map(self, function: Callable[..., Any], items: Sequence[Any]) -> list[Any]:
        """Call `function` on each of `items`, on any workers."""
        self.wait_for_workers()
        return self.client.gather(self.client.map(function, items, pure=False))


@dataclass(eq=False)
class _SessionHandle:
    """The client's handle to a `Session` on one worker."""

    address: str
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    actor: Any = None
    executed_count: int = -1  # journal entries that it has executed; -1 until its partitions are loaded


class ClusterPartitionSet(PartitionSet):
    """One partition per source. A Dask source is computed first. The journal is written to `directory`."""

    def __init__(self, connection: Connection, sources: Sequence[Any], directory: str | None) -> None:
        self.connection, self._client, self._sources = connection, connection.client, sources
        self._journal = SpillStorage(directory).create_store("journal")
        self._call_count = 0  # calls before the current one
        self._sessions: list[_SessionHandle] = self._assign_sessions(len(sources))  # indexed by partition
        self._is_direct = _is_reachable(
            self._sessions[0].address
        )  # behind a firewall, data is relayed by the scheduler

    def map_reduce(
        self,
        thread_pool: ThreadPool,
        job: Job,
        combine: Job,
        *args: Any,
        accumulators: Sequence[NDArray] = (),
        finalize: Job | None = None,
    ) -> Any:
        call = SerializedCall(job, combine, args, accumulators, finalize)
        self._call_count = len(self._journal)  # so that an interrupted call is completed first
        task_result = self._run_with_retries(partial(self._run_call, call, combine, finalize is not None))
        self._call_count += 1
        for session in set(self._sessions):
            session.executed_count += 1
        for table, delta in zip(accumulators, task_result.deltas, strict=True):
            table += delta
        return task_result.result

    def stream_results(self, thread_pool: ThreadPool, job: Callable[..., Iterable[Any]], *args: Any) -> Iterator[Any]:
        """Run `job` on all workers concurrently. They buffer its items, which are then fetched in order."""
        for partition_index, item_count in enumerate(self.map_partitions(thread_pool, _fill_output_buffer, job, args)):
            for item_index in range(item_count):
                yield self._run_with_retries(partial(self._fetch_item, partition_index, item_index)).result
        self.drop_dataset(thread_pool, _OUTPUT_BUFFER)

    def _fetch_item(self, partition_index: int, item_index: int) -> TaskResult:
        session = self._sessions[partition_index]
        return self._gather_results(
            [self._submit_task(session, workers.fetch_item, session.name, partition_index, _OUTPUT_BUFFER, item_index)]
        )[0]

    def _run_call(self, call: SerializedCall, combine: Job, has_finalizer: bool) -> TaskResult:
        """Send `call` to each subtree of the reduction tree, and merge their results on the client."""
        all_indices = range(len(self._sessions))
        subtrees = [all_indices] if has_finalizer or self._is_local_subtree(all_indices) else bisect_range(all_indices)
        futures = []
        for subtree in subtrees:
            call_future = self._scatter_call(call, session := self._sessions[subtree.start])
            future = self._submit_subtree(subtree, call_future, combine)
            futures.append(
                self._submit_task(session, workers.finalize_result, call_future, future) if has_finalizer else future
            )
        if len(self._journal) == self._call_count:  # overlaps with the workers' computation
            self._journal.append(call)
        return reduce(
            partial(workers.merge_results, combine), (self._gather_results([future])[0] for future in futures)
        )

    def _submit_subtree(self, partition_indices: range, call_future: Any, combine: Job) -> Any:
        session = self._sessions[partition_indices.start]
        if self._is_local_subtree(partition_indices):
            return self._submit_task(session, workers.run_call, session.name, partition_indices, call_future, True)
        return self._submit_task(
            session,
            workers.merge_results,
            combine,
            *(self._submit_subtree(child, call_future, combine) for child in bisect_range(partition_indices)),
        )

    def _run_with_retries(self, action: Callable[[], TaskResult]) -> TaskResult:
        """Return the result of `action`, which is retried after the loss of a worker."""
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                task_result = self._replay_journal() or action()
                break
            except _RETRYABLE_ERRORS as error:
                if not self._reassign_partitions(error) and attempt == MAX_ATTEMPTS:
                    raise
        else:
            raise InputError(
                f"Dask workers were lost {MAX_ATTEMPTS} times in one step; check their logs and "
                "raise their memory limit."
            )
        if task_result.error:
            raise task_result.error
        return task_result

    def _replay_journal(self) -> TaskResult | None:
        """Replay the journal on new sessions. Return the first failed result, or None."""
        sessions = list(dict.fromkeys(self._sessions))
        if new_sessions := [session for session in sessions if session.executed_count < 0]:
            self._load_partitions(new_sessions)
        for call_index in range(min(session.executed_count for session in sessions), self._call_count):
            lagging_sessions = [session for session in sessions if session.executed_count == call_index]
            call_future = self._scatter_call(self._journal[call_index], lagging_sessions[0])
            futures = [
                self._submit_task(session, workers.run_call, session.name, partition_indices, call_future, False)
                for partition_indices in self._list_local_subtrees(range(len(self._sessions)))
                if (session := self._sessions[partition_indices.start]) in lagging_sessions
            ]
            if failures := [task_result for task_result in self._gather_results(futures) if task_result.error]:
                return failures[0]
            for session in lagging_sessions:
                session.executed_count += 1
        return None

    def _load_partitions(self, sessions: list[_SessionHandle]) -> None:
        futures = []
        for session in sessions:
            session.actor = self._submit_task(session, workers.Session, session.name, __version__, actor=True)
        self._gather_results([session.actor for session in sessions])
        for session in sessions:
            indices = [partition_index for partition_index, item in enumerate(self._sessions) if item is session]
            sources = [self._sources[partition_index] for partition_index in indices]
            if is_dask_collection(sources[0]):
                sources = self._client.compute(sources, workers=[session.address], allow_other_workers=True)
            futures += [
                self._submit_task(session, workers.load_partition, session.name, *item)
                for item in zip(indices, sources, strict=True)
            ]
        del sources  # so that Dask releases each source once it is loaded
        self._gather_results(futures)
        for session in sessions:
            session.executed_count = 0

    def _reassign_partitions(self, error: BaseException) -> bool:
        """Reassign the partitions of lost workers, and return whether there were any."""
        time.sleep(_POLL_INTERVAL)  # the client may detect a broken connection before the scheduler does
        live_workers = set(self.connection.list_workers()) - set(
            error.args if isinstance(error, SessionLostError) else ()
        )
        lost_indices = [
            partition_index
            for partition_index, session in enumerate(self._sessions)
            if session.address not in live_workers
        ]
        for partition_index, session in zip(lost_indices, self._assign_sessions(len(lost_indices)), strict=True):
            self._sessions[partition_index] = session
        return bool(lost_indices)

    def _assign_sessions(self, partition_count: int) -> list[_SessionHandle]:
        sessions = list(map(_SessionHandle, self.connection.wait_for_workers()))
        return [
            sessions[partition_index * len(sessions) // partition_count] for partition_index in range(partition_count)
        ]

    def _is_local_subtree(self, partition_indices: range) -> bool:
        return all(
            self._sessions[partition_index] is self._sessions[partition_indices.start]
            for partition_index in partition_indices
        )

    def _list_local_subtrees(self, partition_indices: range) -> list[range]:
        """Return the maximal subtrees of the reduction tree whose partitions share a session."""
        return (
            [partition_indices]
            if self._is_local_subtree(partition_indices)
            else [subtree for child in bisect_range(partition_indices) for subtree in self._list_local_subtrees(child)]
        )

    def _submit_task(self, session: _SessionHandle, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        self._check_open()
        return self._client.submit(function, *args, workers=[session.address], pure=False, **options)

    def _scatter_call(self, call: SerializedCall, session: _SessionHandle) -> Any:
        """Scatter `call` to one worker. The other workers fetch it from their peers."""
        self._check_open()
        options = {"direct": self._is_direct, "hash": False, "timeout": CONNECT_TIMEOUT, "asynchronous": True}
        while True:
            try:
                return self._run_coroutine(self._client.scatter([call], [session.address], **options))[0]
            except TimeoutError:  # Dask scatters to running workers only
                if not self.connection.is_paused(session.address):
                    raise  # the step is retried, on other workers if this one is lost

    def _gather_results(self, futures: list[Any]) -> list[Any]:
        for future in futures:
            done_event = threading.Event()
            future.add_done_callback(lambda _, done_event=done_event: done_event.set())
            self._wait_until(done_event.wait)
            if future.status in ("error", "cancelled"):
                future.result()  # raises
        return self._run_coroutine(self._client.gather(futures, direct=self._is_direct, asynchronous=True))

    def _run_coroutine(self, coroutine: Any) -> Any:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)
        try:
            self._wait_until(lambda seconds: wait([future], seconds).done)
            return future.result()
        finally:
            future.cancel()

    def _wait_until(self, is_complete: Callable[[float], Any]) -> None:
        """Poll `is_complete` until it is true. Unlike Dask, raise if an assigned worker is lost."""
        while not is_complete(_POLL_INTERVAL):
            if not {session.address for session in self._sessions} <= set(self.connection.list_workers()):
                raise SessionLostError

    def _check_open(self) -> None:
        if self._client.status != "running":
            self.connection.list_workers()


def list_dask_partitions(collection: Any) -> list[Any]:
    """Return the partitions of a Dask bag, frame or series, or the row blocks of an array, as delayed objects."""
    if getattr(collection, "ndim", 0) == 2 and hasattr(collection, "rechunk"):
        collection = collection.rechunk({1: -1})
    if not hasattr(collection, "to_delayed"):
        raise InputError(f"Cannot read a {type(collection).__name__}; pass a Dask bag, frame, series or array.")
    partitions = collection.to_delayed()
    return partitions.ravel().tolist() if isinstance(partitions, np.ndarray) else list(partitions)


def _fill_output_buffer(
    partition: Partition, thread_pool: ThreadPool, job: Callable[..., Iterable[Any]], args: tuple
) -> int:
    output_buffer = partition.create_store(_OUTPUT_BUFFER)
    for item in job(partition, thread_pool, *args):
        output_buffer.append(item)
    return len(output_buffer)


def _connect_client(address: str) -> Client:
    try:
        if address.strip():  # with an empty address, Dask would start a local cluster
            return Client(address.strip(), timeout=CONNECT_TIMEOUT, set_as_default=False)
    except OSError, ValueError, TypeError:
        pass
    raise InputError(
        t"No Dask scheduler answers at {address!r:.200}; start one with `dask scheduler`, and set "
        t"{Parameter('cluster')} to the address that it prints, such as tcp://host:8786."
    )


def _is_reachable(address: str) -> bool:
    try:
        with socket.create_connection(get_address_host_port(address), timeout=1):
            return True
    except OSError, ValueError:
        return False


def _get_current_client() -> Client:
    try:
        return Client.current()
    except ValueError:
        raise InputError("A Dask collection requires a cluster; start a distributed.Client first.") from None


def _close_client(client: Client | None) -> None:
    if client:
        logger = logging.getLogger("distributed.client")  # it logs a traceback if the scheduler has stopped
        was_disabled, logger.disabled = logger.disabled, True
        client.close()
        logger.disabled = was_disabled
