"""Progress and checkpoint callbacks, held in context variables so that they are not estimator parameters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Progress(NamedTuple):
    """The state of a fit after one pass."""

    passes: int
    max_passes: int
    perplexity: float  # of the training counts, as the engine estimates it during the pass


# Called after each pass with the engine, its scores, the planned pass count and the tolerance. It may restore the
# engine to a later pass, and returns the updated scores and planned pass count.
CheckpointCallback = Callable[[Any, list[float], int, float], tuple[list[float], int]]

_checkpoint_callback: ContextVar[CheckpointCallback | None] = ContextVar("keeper", default=None)
_progress_callbacks: ContextVar[tuple[Callable[[Progress], None], ...]] = ContextVar("watchers", default=())


@contextmanager
def watch_progress(callback: Callable[[Progress], None]) -> Iterator[None]:
    """Call `callback` after every pass of the fits that this thread runs inside the `with` block."""
    token = _progress_callbacks.set((*_progress_callbacks.get(), callback))
    try:
        yield
    finally:
        _progress_callbacks.reset(token)


def report_progress(progress: Progress) -> None:
    """Call the registered progress callbacks."""
    for callback in _progress_callbacks.get():
        callback(progress)


@contextmanager
def use_checkpoint_callback(callback: CheckpointCallback) -> Iterator[None]:
    """Use `callback` to save and restore the fits that this thread runs inside the `with` block."""
    token = _checkpoint_callback.set(callback)
    try:
        yield
    finally:
        _checkpoint_callback.reset(token)


def get_checkpoint_callback() -> CheckpointCallback | None:
    return _checkpoint_callback.get()
