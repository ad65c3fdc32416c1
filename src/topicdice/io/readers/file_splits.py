"""Divide an input into partitions for distributed reading: sequences of files, and splits of large files.

A split of a text file is prefixed with the file's first lines, so layout detection gives the same result as for the
entire file. The partitioning depends only on the files.
"""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from topicdice.io.readers.archives import ArchiveMember
from topicdice.io.readers.directory_table import iterate_readable
from topicdice.io.readers.documents import DocumentReader, ReadOptions, get_source_paths
from topicdice.io.readers.formats import get_format, get_general_format
from topicdice.io.readers.record_ends import find_record_ends
from topicdice.io.readers.streams import open_bytes
from topicdice.io.readers.table import Table

PARTITION_BYTES = 2**26
MIN_PARTITIONS, MAX_PARTITIONS = 4, 4096
ASSUMED_COMPRESSION_RATIO = 4  # estimate for gzip and Parquet files
_MAX_GZIP_SPLITS = 8  # each split must decompress all preceding bytes
_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class FileSplit:
    """A file, or a range of its rows or bytes."""

    path: Path
    size: float  # estimated decompressed bytes
    directory: tuple[Path, Path] | None = None  # the input directory, and the base of document ids
    row_range: tuple[int, int] | None = None  # the index and the count of equal row ranges
    spans: tuple[tuple[int, int], ...] = ()  # byte ranges of a decompressed text file
    encoding: str | None = None
    prefix_row_count: int = 0  # rows in the prefix span, which serves only layout detection
    is_skippable: bool = False  # if it is unreadable; true for the files of a directory


class FileSplitReader(DocumentReader):
    """A DocumentReader that also accepts file splits. `has_row_number_ids` describes the last table read."""

    has_row_number_ids = True

    def _iterate_tables(self) -> Iterator[Table]:
        if not is_split_list(self.source):
            yield from super()._iterate_tables()
            return
        for directory, splits in groupby(self.source, lambda split: split.directory):
            if directory:
                yield self._read_directory(directory[0], directory[1], [split.path for split in splits])
            else:
                for split in splits:
                    if split.is_skippable:
                        yield from iterate_readable([split], self._read_split, self._file_errors)
                    else:
                        yield self._read_split(split)

    def _read_split(self, split: FileSplit) -> Table:
        self.is_partial = len(split.spans) > 1
        if split.row_range and (read_row_range := get_format(split.path).read_row_range):
            return read_row_range(split.path, *split.row_range)
        table = self._read_file(_SplitPath.from_split(split) if split.spans else split.path)
        table.rows = islice(table.rows, split.prefix_row_count, None)
        return table

    def _get_encoding(self, path: Path) -> str:
        return (
            self._record_encoding(path, str(path.split.encoding))
            if isinstance(path, _SplitPath)
            else super()._get_encoding(path)
        )

    def _choose_columns(self, table: Table) -> tuple[list[int], int | None]:
        text_indices, id_index = super()._choose_columns(table)
        self.has_row_number_ids = id_index is None
        return text_indices, id_index


def is_split_list(source: Any) -> bool:
    return isinstance(source, list) and bool(source) and isinstance(source[0], FileSplit)


def partition_input(
    reader: DocumentReader, map_function: Callable[..., list[Any]], *, split_files: bool = True
) -> list[list[FileSplit]]:
    """Assign the input files to partitions of similar size. `map_function(function, items)` runs the file scans."""
    has_multiple_paths, file_splits = len(get_source_paths(reader.source)) > 1, []
    for path, files, are_documents in reader.iterate_paths():
        directory = (
            (path.absolute(), (path.parent if has_multiple_paths else path).absolute()) if are_documents else None
        )
        file_splits += [
            FileSplit(file.absolute(), estimate_decompressed_size(file), directory, is_skippable=file != path)
            for file in files
        ]
    total_size = sum(full_file.size for full_file in file_splits) + 1
    # A power of two divides evenly among common worker counts.
    target_size = total_size / min(
        max(2 ** int(total_size // PARTITION_BYTES).bit_length(), MIN_PARTITIONS), MAX_PARTITIONS
    )
    large_files = [
        full_file
        for full_file in file_splits
        if split_files and full_file.size >= 1.5 * target_size
        if not full_file.directory and not isinstance(full_file.path, ArchiveMember)
    ]
    splits_by_file = dict(
        zip(
            large_files,
            map_function(partial(_split_file, read_options=reader.read_options, target_size=target_size), large_files),
            strict=True,
        )
    )
    partitions: dict[int, list[FileSplit]] = {}
    offset = 0.0
    for split in (split for full_file in file_splits for split in splits_by_file.get(full_file, [full_file])):
        partitions.setdefault(int((offset + split.size / 2) / target_size), []).append(split)
        offset += split.size
    return list(partitions.values())


def estimate_decompressed_size(path: Path) -> int:
    """Return the file size in bytes, multiplied by an assumed ratio if the file is compressed."""
    return path.stat().st_size * (
        ASSUMED_COMPRESSION_RATIO if path.suffix.lower() == ".gz" or get_general_format(path).is_compressed else 1
    )


def _split_file(full_file: FileSplit, read_options: ReadOptions, target_size: float) -> list[FileSplit]:
    file_format, is_gzip = get_format(full_file.path), full_file.path.suffix.lower() == ".gz"
    split_count = round(full_file.size / target_size)
    split_count = min(split_count, _MAX_GZIP_SPLITS) if is_gzip else split_count
    if file_format.read_row_range:
        return [
            replace(full_file, size=full_file.size / split_count, row_range=(index, split_count))
            for index in range(split_count)
        ]
    if not file_format.is_splittable:
        return [full_file]
    encoding = DocumentReader(None, read_options)._get_encoding(full_file.path)
    if 'a"\n'.encode(encoding)[-3:] != b'a"\n':  # such as UTF-16
        return [full_file]
    with open_bytes(full_file.path) as stream:
        length = (
            sum(map(len, iter(partial(stream.read, _CHUNK_BYTES), b""))) if is_gzip else full_file.path.stat().st_size
        )
    full_file = replace(full_file, spans=((0, length),), encoding=encoding)
    probe = _SplitPath.from_split(full_file)
    separator = FileSplitReader(None, read_options)._read_file(probe).separator
    # Strip the byte order mark. A separator that is not encodable cannot occur in the file.
    separator_bytes = None if separator is None else separator.encode(encoding, "ignore").removeprefix(codecs.BOM_UTF8)
    target_offsets = (length * index // split_count for index in range(1, split_count))
    with open_bytes(full_file.path) as stream:
        offsets = [probe.max_offset, *(offset for offset in target_offsets if offset > probe.max_offset)]
        ends = list(find_record_ends(stream, offsets, separator_bytes))
    if len(ends) < 2:
        return [full_file]
    prefix_end, *starts = ends
    prefix_row_count = sum(
        1 for _ in FileSplitReader(None, read_options)._read_split(replace(full_file, spans=((0, prefix_end),))).rows
    )
    remaining_splits = (
        replace(
            full_file,
            size=full_file.size * (stop - start) / length,
            spans=((0, prefix_end), (start, stop)),
            prefix_row_count=prefix_row_count,
        )
        for start, stop in zip(starts, [*starts[1:], length], strict=True)
    )
    return [replace(full_file, size=full_file.size * starts[0] / length, spans=((0, starts[0]),)), *remaining_splits]


class _SplitPath(type(Path())):  # type: ignore[misc]
    """A path whose `open` returns only the spans of a file split."""

    split: FileSplit
    max_offset = 0  # the highest byte offset read so far

    @classmethod
    def from_split(cls, split: FileSplit) -> _SplitPath:
        split_path = cls(split.path)
        split_path.split = split
        return split_path

    def open(self, *_: Any) -> io.BufferedReader:
        return io.BufferedReader(_SpanStream(self), 2**16)


class _SpanStream(io.RawIOBase):
    def __init__(self, split_path: _SplitPath) -> None:
        self._split_path, self._spans, self._offset = split_path, list(split_path.split.spans), 0
        self._stack = ExitStack()
        self._stream = self._stack.enter_context(open_bytes(split_path.split.path))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._spans and self._offset >= self._spans[0][1]:
            self._spans.pop(0)
        if not self._spans:
            return 0
        start, stop = self._spans[0]
        if self._offset < start and self._stream.seekable():
            self._offset = self._stream.seek(start)
        while self._offset < start and (skipped_bytes := self._stream.read(min(start - self._offset, _CHUNK_BYTES))):
            self._offset += len(skipped_bytes)
        data = self._stream.read(min(len(buffer), stop - self._offset))
        buffer[: len(data)] = data
        self._offset += len(data)
        self._split_path.max_offset = max(self._split_path.max_offset, self._offset)
        return len(data)

    def close(self) -> None:
        self._stack.close()
        super().close()
