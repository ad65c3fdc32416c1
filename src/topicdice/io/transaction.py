"""Change several files of one directory atomically.

New content is written to a hidden staging directory. A commit writes a journal, keeps a hard link to each file that
it replaces, and renames the staged files into place. Deleting the journal is the commit point: while it exists, an
error, or the next holder of the lock after a kill, restores the previous files.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from topicdice.core.errors import InputError
from topicdice.io.locks import hold_lock, is_held

STAGING_SUFFIX, _LOCK_SUFFIX, _JOURNAL = ".topicdice-tmp", ".topicdice-lock", "journal.json"
# Subdirectories of the staging directory: new content, replaced files, deleted files, and markers for added names.
_NEW, _REPLACED, _DELETED, _ADDED = _SUBDIRECTORIES = "new", "replaced", "deleted", "added"


@dataclass(frozen=True)
class Scope:
    """What one lock protects: the results of the resolved `directory`, or with a `prefix` one other file in it."""

    directory: Path
    prefix: str = ""

    @property
    def lock_path(self) -> Path:
        return self.directory / f"{self.prefix}{_LOCK_SUFFIX}"

    @property
    def staging_directory(self) -> Path:
        return self.directory / f"{self.prefix}{STAGING_SUFFIX}"


class Transaction:
    """The pending changes of a scope. `open_transaction` creates and commits one."""

    def __init__(self, scope: Scope) -> None:
        self.directory, self._staging = scope.directory, scope.staging_directory
        self._written: list[str] = []
        self._copied: list[str] = []
        self._deleted: list[str] = []

    def stage_file(self, name: str) -> Path:
        """Return the empty temporary file that becomes `name` on commit."""
        staged, target = self._staging / _NEW / name, self.directory / name
        if staged.exists():
            raise InputError(f"Two results would both be written to {target}; rename one of their columns.")
        staged.touch()
        if target.exists():
            staged.chmod(target.stat().st_mode | 0o200)  # a private file stays private
        self._written.append(name)
        return staged

    def back_up_file(self, name: str) -> Path:
        """Keep the current content of `name` under an unused name, and return that path."""
        backup = _find_backup_path(self.directory / name)
        _link_or_copy(self.directory / name, self._staging / _NEW / backup.name)
        self._copied.append(backup.name)
        return backup

    def delete_file(self, name: str) -> None:
        self._deleted.append(name)

    def _commit(self) -> None:
        for name in self._written:
            _sync_file(self._staging / _NEW / name)
        names = [*self._copied, *self._written]
        if len(names) == 1 and not self._deleted:
            (self._staging / _NEW / names[0]).replace(self.directory / names[0])
            return
        journal = self._staging / _JOURNAL
        journal.write_text(json.dumps({name: _get_signature(self._staging / _NEW / name) for name in names}), "utf-8")
        _sync_file(journal)
        # Deletions come first, because on a case-insensitive file system a deleted name may equal a written one.
        for name in self._deleted:
            (self.directory / name).replace(self._staging / _DELETED / name)
        for name in names:
            if (target := self.directory / name).exists(follow_symlinks=False):
                _link_or_copy(target, self._staging / _REPLACED / name)
            else:
                (self._staging / _ADDED / name).touch()
            (self._staging / _NEW / name).replace(target)
        journal.unlink()


@contextmanager
def lock_scope(scope: Scope, timeout: float | None = None) -> Iterator[None]:
    """Hold the scope's lock, after rolling back what a killed holder left. The lock is reentrant within a thread."""
    with ExitStack() as stack:
        if not is_held(scope.lock_path):
            try:
                stack.enter_context(hold_lock(scope.lock_path, timeout))
            except TimeoutError:
                raise InputError(
                    f"Another process is writing to {scope.directory}; wait until it ends, or choose another directory."
                ) from None
            _roll_back(scope)
        yield


@contextmanager
def open_transaction(scope: Scope) -> Iterator[Transaction]:
    """Lock the scope and yield a transaction, which commits if the block raises no exception."""
    staging = scope.staging_directory
    with lock_scope(scope):
        _roll_back(scope)  # a rollback may have failed earlier under the same outer lock
        try:
            for name in _SUBDIRECTORIES:
                (staging / name).mkdir(parents=True)
            yield (transaction := Transaction(scope))
            transaction._commit()
        except OSError as error:
            if error.filename is None:
                error.filename = str(scope.directory)
            elif isinstance(error.filename, str | Path) and Path(error.filename).parent.parent == staging:
                error.filename = str(scope.directory / Path(error.filename).name)
            raise
        finally:
            with suppress(OSError):  # the journal then stays, and the next holder of the lock retries
                _roll_back(scope)


def is_staged(path: Path) -> bool:
    """Whether `path` is in a staging directory, where no other process reads or writes."""
    return any(parent.name.endswith(STAGING_SUFFIX) for parent in path.parents[:2])


def await_commit(directory: Path) -> None:
    """For readers: wait for a commit of the directory's results that is in progress, or roll back a killed one."""
    with suppress(OSError):  # a reader may lack write permission
        if (directory / STAGING_SUFFIX / _JOURNAL).exists():
            with lock_scope(Scope(directory.resolve())):
                pass


def recover_directory(directory: Path) -> None:
    """Roll back the transactions and delete the lock files of all killed processes in `directory`."""
    for suffix in (STAGING_SUFFIX, _LOCK_SUFFIX):
        for path in list(directory.glob(f"*{suffix}")):
            if path.name.startswith("."):
                scope = Scope(directory, path.name.removesuffix(suffix))
                with suppress(InputError, OSError), lock_scope(scope, timeout=0):
                    pass


def is_base_name(name: str) -> bool:
    """Whether a name read from a journal or manifest denotes an entry of the directory itself."""
    return name not in ("", "..") and Path(name).name == name


def _roll_back(scope: Scope) -> None:
    """Undo an incomplete commit and delete the staging directory. This can be interrupted and repeated."""
    staging = scope.staging_directory
    if not staging.exists():
        return
    if (journal := staging / _JOURNAL).exists():
        if any(path.is_symlink() for path in (staging, *staging.iterdir())):
            raise InputError(f"{staging} contains a symbolic link, so topicdice did not write it; move it away.")
        for name, signature in _read_journal(journal).items():
            if not (staging / _NEW / name).exists(follow_symlinks=False):
                _restore_file(scope.directory / name, staging, signature)
        for deleted in list((staging / _DELETED).glob("*")):
            if (target := scope.directory / deleted.name).exists(follow_symlinks=False):
                target.replace(_find_backup_path(target))
            deleted.replace(target)
        journal.unlink()
    shutil.rmtree(staging)


def _read_journal(path: Path) -> dict[str, list[int]]:
    try:
        return {name: value for name, value in json.loads(path.read_bytes()).items() if is_base_name(name)}
    except ValueError, AttributeError:  # truncated by a kill, which was then before the first rename
        return {}


def _restore_file(target: Path, staging: Path, signature: list[int]) -> None:
    previous, marker = staging / _REPLACED / target.name, staging / _ADDED / target.name
    if not marker.exists() and not previous.exists(follow_symlinks=False):
        return  # already restored
    if target.exists(follow_symlinks=False) and _get_signature(target) != signature:  # edited since the kill
        target.replace(_find_backup_path(target))
    if marker.exists():
        target.unlink(missing_ok=True)
        marker.unlink()
    else:
        previous.replace(target)


def _find_backup_path(path: Path) -> Path:
    candidates = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists(follow_symlinks=False))


def _get_signature(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError, NotImplementedError:  # FAT and some network file systems have no hard links
        shutil.copy2(source, destination, follow_symlinks=False)


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
