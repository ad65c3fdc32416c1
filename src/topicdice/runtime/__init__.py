"""Execution of jobs: thread pools, partitions, blocks, spill files, Dask and progress callbacks."""
