"""Checks that an output path can be written and is not an input of the run."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from topicdice.core.errors import InputError, Parameter

_protected_inputs: ContextVar[tuple[Path, ...]] = ContextVar("protected_inputs", default=())
Inputs = Sequence[str | os.PathLike[str]]


@contextmanager
def protect_inputs(paths: Iterable[Path]) -> Iterator[None]:
    """Add `paths` to the inputs of every check inside the block."""
    token = _protected_inputs.set((*_protected_inputs.get(), *paths))
    try:
        yield
    finally:
        _protected_inputs.reset(token)


def select_inputs(paths: Iterable[Path], inputs: Inputs) -> set[Path]:
    """Return the `paths` that are input files, under any name or link, or are read as part of an input directory."""
    if not (existing_paths := [path for path in paths if path.exists()]):
        return set()
    from topicdice.io.readers.documents import list_input_files

    sources = (Path(source).expanduser() for source in (*inputs, *_protected_inputs.get()))
    files = list_input_files(source for source in sources if source.exists())
    return {path for path in existing_paths if any(file.exists() and path.samefile(file) for file in files)}


def check_not_inputs(paths: Iterable[str | os.PathLike[str]], inputs: Inputs) -> None:
    if conflicts := select_inputs((Path(path).expanduser() for path in paths), inputs):
        raise InputError(f"{min(conflicts)} is also the input; choose another output path.")


def check_parent_directory(path: Path) -> None:
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}, because {nearest} is a file or is read-only; choose another path.")


def check_files(paths: Sequence[Path], *, overwrite: bool, inputs: Inputs = ()) -> None:
    """Reject output `paths` that cannot or must not be written. Callers run this before any computation."""
    for path in paths:
        check_parent_directory(path)
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a directory or a device; pass a file path.")
    check_not_inputs(paths, inputs)
    for path in filter(Path.exists, paths):
        if not overwrite:
            raise InputError(
                t"{path} already exists; choose another path, or replace it with {Parameter('overwrite')}."
            )
        try:
            path.open("rb+").close()
        except PermissionError:
            raise InputError(f"{path} is read-only or open in another program; close it and try again.") from None
