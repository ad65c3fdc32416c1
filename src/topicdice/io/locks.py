"""Exclusive locks between processes and threads. A lock file exists only while its lock is held."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LOG_AFTER_SECONDS = 3.0


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.locks: dict[Path, BaseFileLock] = {}


_state = _ThreadState()


def is_held(lock_path: Path) -> bool:
    """Whether the calling thread holds the lock. A forked child does not inherit its parent's locks."""
    return lock_path in _state.locks and _state.locks[lock_path].is_locked


@contextmanager
def hold_lock(lock_path: Path, timeout: float | None = None) -> Iterator[None]:
    """Hold a non-reentrant lock, or raise `TimeoutError` after `timeout` seconds. None waits indefinitely.

    Missing parent directories are created, and removed on exit if they are still empty.
    """
    from filelock import FileLock, Timeout

    missing_directories = [parent for parent in lock_path.parents if not parent.exists()]
    lock = FileLock(lock_path)
    try:
        while not lock.is_locked:
            try:
                lock.acquire(_LOG_AFTER_SECONDS if timeout is None else timeout)
            except FileNotFoundError:
                if lock_path.parent.exists():  # otherwise a failed writer removed the directory that it had created
                    raise
            except Timeout:
                if timeout is not None:
                    raise
                logging.getLogger("topicdice").warning("Waiting for the writer that holds %s.", lock_path)
                timeout = -1  # filelock's value for no timeout
        _state.locks[lock_path] = lock
        yield
    finally:
        _state.locks.pop(lock_path, None)
        if lock.is_locked:
            # A waiter that locks the unlinked inode detects that and retries. On Windows, `release` unlinks the file.
            with suppress(OSError):
                lock_path.unlink()
            lock.release()
        with suppress(OSError):
            for directory in missing_directories:
                directory.rmdir()
