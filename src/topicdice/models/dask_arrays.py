"""Fit an estimator to a Dask array without moving its blocks off the workers."""

from typing import Any

from distributed import Client

from topicdice.core.errors import InputError
from topicdice.models.validation import check_matrix
from topicdice.runtime.cluster import ClusterPartitionSet, Connection, list_dask_partitions
from topicdice.runtime.partitions import COUNTS, SOURCE, Partition, PartitionedCounts
from topicdice.runtime.thread_pool import ThreadPool


def partition_dask_array(X: Any) -> Any:
    """Return X as validated partitions on the workers of the current client, or X unchanged if there is no client."""
    try:
        connection = Connection(Client.current())
    except ValueError:
        return X
    if getattr(X, "ndim", 0) != 2:
        raise InputError("An estimator requires a 2-D Dask array of counts; pass texts to TopicModel.")
    partitions = ClusterPartitionSet(connection, list_dask_partitions(X), None)
    with ThreadPool(1) as thread_pool:
        partitions.map_partitions(thread_pool, _check_partition, X.shape[1])
        return PartitionedCounts.from_partitions(partitions, X.shape[1], thread_pool)


def _check_partition(partition: Partition, thread_pool: ThreadPool, vocabulary_size: int) -> None:
    block, batch_store = partition.pop_dataset(SOURCE)[0], partition.create_store(COUNTS)
    if block.shape[0]:
        if block.shape[1:] != (vocabulary_size,):  # Dask does not verify the declared shape of a block
            raise InputError(
                f"X declares {vocabulary_size} columns but has a block of shape {block.shape}; fix its chunks."
            )
        batch_store.append(check_matrix(block))
