"""Replace one file atomically under its lock: a reader sees either the old or the new content."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from zlib import crc32

from topicdice.core.errors import InputError
from topicdice.core.types import StrPath
from topicdice.io.transaction import Scope, Transaction, is_staged, lock_scope, open_transaction
from topicdice.io.writers.manifest import MANIFEST, find_recorded_name, hash_file, read_manifest, stage_manifest

MODEL = "model.topicdice"  # in a result directory
_MAX_PREFIX_LENGTH = 50  # in characters, so that derived names stay under the usual limit of 255 bytes


def resolve_path(path: StrPath) -> Path:
    """Expand `~` and resolve symbolic links, so that a write replaces the link's target."""
    return Path(path).expanduser().resolve()


def get_hidden_prefix(path: Path) -> str:
    """Return the name prefix of the lock file, staging directory and manifest of `path`."""
    name = path.name
    if len(name) > _MAX_PREFIX_LENGTH:
        name = f"{name[: _MAX_PREFIX_LENGTH - 8]}{crc32(os.fsencode(name.casefold())):08x}"
    return f".{name}"


def lock_file(path: StrPath) -> AbstractContextManager[None]:
    """Return an exclusive lock on the file or result directory `path`, for example for a read-modify-write."""
    target = resolve_path(path)
    return lock_scope(Scope(target) if target.is_dir() else _get_scope(target))


@contextmanager
def open_file_transaction(target: Path) -> Iterator[tuple[Transaction, Path]]:
    """Yield a transaction and the staged file for the resolved `target`. A recorded file gets its new digest."""
    with open_transaction(scope := _get_scope(target)) as transaction:
        yield transaction, (staged := transaction.stage_file(target.name))
        manifest = {} if scope.prefix else read_manifest(target.parent / MANIFEST) or {}
        if name := find_recorded_name(manifest, target):
            manifest[name] = manifest[name]._replace(sha256=hash_file(staged))
            stage_manifest(transaction, MANIFEST, manifest)


@contextmanager
def replace_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary file, which replaces `path` if the block raises no exception."""
    target = resolve_path(path)
    if is_staged(target):
        yield target
        return
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a directory or a device; pass a file path.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}, because its directory does not exist; create it first.")
    with open_file_transaction(target) as (_, staged):
        yield staged


def _get_scope(target: Path) -> Scope:
    """A file of a result directory shares the directory's lock. Any other file has its own."""
    if target.name == MODEL or find_recorded_name(read_manifest(target.parent / MANIFEST) or {}, target):
        return Scope(target.parent)
    return Scope(target.parent, get_hidden_prefix(target))
