"""Checkpoints of long fits. They contain only numbers: no text, ids or words.

A resumed fit reads and counts the input again, and runs its first pass. The hash of the engine after that pass
identifies the counts, the parameters and the seed. It is the HMAC key of the checkpoint, so one that is corrupt,
modified, or from another fit is never loaded.
"""

import hashlib
import hmac
import json
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from topicdice import __version__
from topicdice.core.types import StrPath
from topicdice.io.archive.container import read_archive, write_archive
from topicdice.io.transaction import STAGING_SUFFIX
from topicdice.runtime.blocks import Block
from topicdice.runtime.partitions import LocalPartitionSet
from topicdice.runtime.progress import use_checkpoint_callback
from topicdice.runtime.snapshots import restore_snapshot, take_snapshot
from topicdice.runtime.thread_pool import ThreadPool

CHECKPOINT_DIRECTORY = ".checkpoints"
MIN_INTERVAL_SECONDS = 2.0  # between two checkpoints
MIN_INTERVAL_RATIO = 10  # minimum ratio of the checkpoint interval to the time that a write takes
_CHECKPOINT_NAME = re.compile(rf"[0-9a-f]{{16}}(?:-[0-9a-f]{{32}}|{re.escape(STAGING_SUFFIX)})")
_ARCHIVE_NAME = re.compile(r"engine|\d+")
_WRITE_BYTES_PER_SECOND = 5e8  # assumed until the first write has been timed


@contextmanager
def checkpoints(directory: StrPath) -> Iterator[None]:
    """Make the fits inside the block write checkpoints to `directory`, and resume from existing ones.

    They are removed when the block exits, unless it raises an `OSError`, such as for a full disk. Other files in
    the checkpoint directory are never removed.
    """
    checkpoint_directory = Path(directory).expanduser().absolute() / CHECKPOINT_DIRECTORY
    missing_directories, retain_checkpoints = (
        [parent for parent in (checkpoint_directory, *checkpoint_directory.parents) if not parent.exists()],
        False,
    )
    manager = _CheckpointManager(checkpoint_directory)
    try:
        with use_checkpoint_callback(manager):
            yield
    except BaseException as error:
        # An invalid command must not delete the checkpoint of a previous run.
        retain_checkpoints = checkpoint_directory.exists() and (isinstance(error, OSError) or not manager.has_been_used)
        raise
    finally:
        if not retain_checkpoints:
            checkpoint_paths = [
                path for path in checkpoint_directory.glob("*") if _CHECKPOINT_NAME.fullmatch(path.name)
            ]
            for checkpoint in checkpoint_paths:
                _remove_checkpoint(checkpoint)
            for empty_directory in missing_directories or ([checkpoint_directory] if checkpoint_paths else []):
                with suppress(OSError):
                    empty_directory.rmdir()


def _remove_checkpoint(directory: Path) -> None:
    """Delete the archives of one checkpoint, and its directory if that leaves it empty."""
    with suppress(OSError):
        for path in list(directory.iterdir()):
            if _ARCHIVE_NAME.fullmatch(path.name):
                path.unlink()
        directory.rmdir()


class _CheckpointManager:
    """Write and restore checkpoints. Each is a directory FIT_ID-HMAC, with archives of the engine and each block."""

    def __init__(self, directory: Path) -> None:
        self._directory, self.has_been_used = directory, False

    def __call__(self, engine: Any, scores: list[float], last_pass: int, tol: float) -> tuple[list[float], int]:
        if not isinstance(engine.corpus.partitions, LocalPartitionSet):  # a cluster recovers from its journal instead
            return scores, last_pass
        if len(scores) == 1:
            byte_count = self._compute_key(engine, [__version__, scores, last_pass, tol])
            scores, last_pass = self._restore_checkpoint(engine) or (scores, last_pass)
            self._schedule_write(byte_count / _WRITE_BYTES_PER_SECOND)
        elif time.monotonic() >= self._next_write_time and len(scores) < last_pass:
            start_time = time.monotonic()
            self._write_checkpoint(engine, scores, last_pass)
            self._schedule_write(time.monotonic() - start_time)
        return scores, last_pass

    def _schedule_write(self, write_seconds: float) -> None:
        self._next_write_time = time.monotonic() + max(MIN_INTERVAL_SECONDS, MIN_INTERVAL_RATIO * write_seconds)

    def _compute_key(self, engine: Any, run_parameters: list[Any]) -> int:
        """Compute the HMAC key, and return the size of a checkpoint in bytes."""
        tree, arrays = take_snapshot(engine, engine.corpus.backend)
        digest = hashlib.sha256(json.dumps([tree, run_parameters, engine.corpus.map_blocks(_describe_block)]).encode())
        for array in arrays.values():
            digest.update(array.ravel().data)
        self._key = digest.digest()
        self._fit_id = hashlib.sha256(self._key).hexdigest()[:16]
        return sum(array.nbytes for array in arrays.values()) + sum(engine.corpus.map_blocks(_count_block_bytes))

    def _list_checkpoints(self) -> list[Path]:
        return [path for path in self._directory.glob(f"{self._fit_id}-*") if _CHECKPOINT_NAME.fullmatch(path.name)]

    def _restore_checkpoint(self, engine: Any) -> tuple[list[float], int] | None:
        for directory in self._list_checkpoints():
            if directory.name == self._compute_signed_name(directory):
                header, arrays = read_archive(directory / "engine")
                restore_snapshot(header["state"], arrays, engine, engine.corpus.backend).restore_layout()
                engine.corpus.map_blocks(_restore_block, directory)
                warnings.warn(f"Resumed from the checkpoint after pass {len(header['scores'])}.", stacklevel=1)
                self.has_been_used = True
                return list(map(float.fromhex, header["scores"])), header["end"]
            warnings.warn(f"A checkpoint in {self._directory} is damaged, so it is not used.", stacklevel=1)
        return None

    def _write_checkpoint(self, engine: Any, scores: list[float], last_pass: int) -> None:
        staging_directory, self.has_been_used = self._directory / f"{self._fit_id}{STAGING_SUFFIX}", True
        _remove_checkpoint(staging_directory)
        try:
            self._directory.mkdir(0o700, parents=True, exist_ok=True)
            staging_directory.mkdir(0o700)
            tree, arrays = take_snapshot(engine, engine.corpus.backend)
            header = {"state": tree, "scores": [float(score).hex() for score in scores], "end": last_pass}
            write_archive(staging_directory / "engine", header, arrays)
            engine.corpus.map_blocks(_write_block, staging_directory)
            previous_checkpoints, new_checkpoint = (
                set(self._list_checkpoints()),
                self._directory / self._compute_signed_name(staging_directory),
            )
            _remove_checkpoint(new_checkpoint)
            staging_directory.rename(new_checkpoint)
            for directory in previous_checkpoints - {new_checkpoint}:
                _remove_checkpoint(directory)
        except OSError as error:  # the fit may succeed without checkpoints
            _remove_checkpoint(staging_directory)
            warnings.warn(f"No checkpoint was written to {self._directory}: {error.strerror}.", stacklevel=1)

    def _compute_signed_name(self, directory: Path) -> str:
        signature = hmac.new(self._key, digestmod="sha256")
        for path in sorted(directory.iterdir()):
            with path.open("rb") as file:
                signature.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        return f"{self._fit_id}-{signature.hexdigest()[:32]}"


def _take_block_snapshot(block: Block) -> tuple[Any, dict[str, Any]]:
    return take_snapshot(block.state, block.backend)


def _describe_block(block: Block, thread_pool: ThreadPool) -> list[Any]:
    shapes = [array.shape for array in _take_block_snapshot(block)[1].values()]
    return [block.span.start, block.cell_count, shapes, hashlib.sha256(block.lengths.data).hexdigest()]


def _count_block_bytes(block: Block, thread_pool: ThreadPool) -> int:
    return sum(array.nbytes for array in _take_block_snapshot(block)[1].values())


def _write_block(block: Block, thread_pool: ThreadPool, directory: Path) -> None:
    tree, arrays = _take_block_snapshot(block)
    write_archive(directory / str(block.span.start), {"state": tree}, arrays)


def _restore_block(block: Block, thread_pool: ThreadPool, directory: Path) -> None:
    header, arrays = read_archive(directory / str(block.span.start))
    block.state = restore_snapshot(header["state"], arrays, block.state, block.backend)
