"""The model file: a zip of NumPy arrays and versioned JSON. Opening one runs no code."""

import json
import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from topicdice.core.errors import InputError
from topicdice.core.types import StrPath
from topicdice.io.archive.schema import HEADER_KEYS
from topicdice.io.atomic import MODEL, replace_atomically
from topicdice.io.transaction import await_commit

FORMAT = "topicdice"
VERSION = 1
HEADER = "header.json"
MAX_HEADER_BYTES = 2**30
_MAX_DEFLATE_RATIO = 1032  # the maximum compression ratio of a valid deflate stream

# The exceptions that zipfile, json and NumPy raise on malformed input.
CORRUPT_FILE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def write_archive(path: StrPath, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write `header` and `arrays` to `path` atomically. Equal content gives equal bytes."""
    if (keys := HEADER_KEYS.get(str(header.get("kind")))) and (unknown_keys := header.keys() - {"kind", *keys}):
        raise KeyError(f"The header keys {sorted(unknown_keys)} are not in HEADER_KEYS.")
    content = json.dumps({"format": FORMAT, "version": VERSION, **header}, allow_nan=False, separators=(",", ":"))
    with replace_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(_build_entry(HEADER), content, zipfile.ZIP_DEFLATED)
        for name in sorted(arrays):
            with archive.open(_build_entry(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(arrays[name], order="C"), allow_pickle=False)


def get_archive_path(path: StrPath) -> Path:
    """Return the model file of a result directory, or else `path` itself."""
    file = Path(path).expanduser()
    return file / MODEL if file.is_dir() else file


def read_archive(path: StrPath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header, without `format` and `version`, and the arrays. `path` may be a result directory."""
    file = get_archive_path(path)
    await_commit(file.parent)
    if not file.is_file():
        raise InputError(f"There is no model file at {path}; pass the .topicdice file that a fit wrote.")
    with file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                check_sizes(archive, file.stat().st_size)
                return _read_header(archive, path), read_arrays(archive)
        except InputError:
            raise
        except CORRUPT_FILE_ERRORS as error:
            raise build_corruption_error(path) from error


def build_corruption_error(path: StrPath) -> InputError:
    """Return the error for a corrupt model file."""
    return InputError(f"{path} is damaged or is not a topicdice model; copy it again or repeat the fit.")


def check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    """Raise ValueError if the declared entry sizes are impossible for an archive of `file_size` bytes."""
    entries = archive.infolist()
    ratios = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _MAX_DEFLATE_RATIO}
    if sum(entry.compress_size for entry in entries) > file_size or any(
        entry.file_size > entry.compress_size * ratios.get(entry.compress_type, 0) for entry in entries
    ):
        raise ValueError("the sizes in the archive are impossible")


def read_arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    """Read every .npy member. Reject object arrays, and shapes that do not match the member's size."""
    arrays = {}
    for entry in archive.infolist():
        if entry.filename.endswith(".npy"):
            with archive.open(entry) as member:
                if _read_declared_size(member) != entry.file_size:
                    raise ValueError(f"{entry.filename} does not have the size of its shape")
                member.seek(0)
                arrays[entry.filename.removesuffix(".npy")] = npy.read_array(member, allow_pickle=False)
    return arrays


def _read_declared_size(member: IO[bytes]) -> int:
    read_header = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}[npy.read_magic(member)]
    shape, _, dtype = read_header(member)
    return member.tell() + math.prod(shape) * dtype.itemsize


def _read_header(archive: zipfile.ZipFile, path: StrPath) -> dict[str, Any]:
    if archive.getinfo(HEADER).file_size > MAX_HEADER_BYTES:
        raise build_corruption_error(path)
    header = json.loads(archive.read(HEADER))
    if not isinstance(header, dict) or header.pop("format") != FORMAT:
        raise build_corruption_error(path)
    version = header.pop("version")
    if version > VERSION:
        raise InputError(
            f"{path} is in model format {version}, and this release reads formats up to {VERSION}; upgrade topicdice."
        )
    return header


def _build_entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # the default timestamp of 1980 makes the bytes reproducible
    entry.create_system = 3  # Unix on every platform, for the same reason
    entry.external_attr = 0o644 << 16
    return entry
