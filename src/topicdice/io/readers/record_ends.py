"""Find the byte offsets at which a text file can be split between records, without parsing its cells."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import IO

from topicdice.io.readers.streams import MAX_DOCUMENT_LENGTH

_CHUNK_BYTES = 2**22
_MAX_RECORD_BYTES = 4 * MAX_DOCUMENT_LENGTH
_HAS_TEXT = re.compile(rb"[0-9A-Za-z]|[\x80-\xff]{12}")


def find_record_ends(stream: IO[bytes], offsets: Iterable[int], separator: bytes | None) -> Iterator[int]:
    """For each of the ascending `offsets`, yield the end of the next record that is not blank.

    With a `separator`, quoted cells may span lines; it is empty for a single column. With None, each line is a record.
    """
    scanner = _RecordScanner(stream, separator)
    for offset in offsets:
        scanner.skip_to_offset(offset)
        while record := scanner.read_record():
            if record.endswith(b"\n") and _HAS_TEXT.search(record):
                yield scanner.offset
                break


class _RecordScanner:
    """Mirrors the delimited parser: a quote opens only at the start of a cell, and a malformed record is one line."""

    def __init__(self, stream: IO[bytes], separator: bytes | None) -> None:
        self._stream, self._buffer, self._buffer_offset, self._position = stream, b"", 0, 0
        self._is_exhausted = False
        record, incomplete = rb"[^\n]*+\n", rb"[^\n]*+\Z"
        if separator is not None:
            escaped_separator = re.escape(separator)
            delimiter = rb"(?:\r|%b)" % escaped_separator if separator else rb"\r"
            character = (
                rb"[^\r\n%b]" % escaped_separator if len(separator) < 2 else rb"(?:(?!%b)[^\r\n])" % escaped_separator
            )
            open_quoted_cell = rb' *+"(?:[^"]++|"")*+'
            cell = rb'(?:%b"|(?! *")%b*+)' % (open_quoted_cell, character)
            record = rb'(?:[^"\n]*+\n|%b(?:%b%b)*+\n)' % (cell, delimiter, cell)
            incomplete = rb"(?:%b%b)*+(?:%b|%b)?[^\n]*+\Z" % (cell, delimiter, cell, open_quoted_cell)
        self._record_pattern, self._records_pattern = re.compile(record), re.compile(rb"(?:%b)*+" % record)
        self._incomplete_pattern = re.compile(incomplete)
        self._read_chunk()
        self._position = len(codecs.BOM_UTF8) if self._buffer.startswith(codecs.BOM_UTF8) else 0

    @property
    def offset(self) -> int:
        return self._buffer_offset + self._position

    def skip_to_offset(self, offset: int) -> None:
        """Advance to the first record that starts at `offset` or later."""
        while self.offset < offset:
            if match := self._records_pattern.match(self._buffer, self._position, offset - self._buffer_offset):
                self._position = match.end()
            if self.offset < offset and not self.read_record():
                return

    def read_record(self) -> bytes:
        """Return the next record, or empty bytes at the end of the stream."""
        while not (match := self._record_pattern.match(self._buffer, self._position)):
            can_grow = not self._is_exhausted and len(self._buffer) - self._position < _MAX_RECORD_BYTES
            if not (can_grow and self._incomplete_pattern.match(self._buffer, self._position)):
                break
            self._read_chunk()
        start = self._position
        self._position = match.end() if match else self._buffer.find(b"\n", start) + 1 or len(self._buffer)
        return self._buffer[start : self._position]

    def _read_chunk(self) -> None:
        remainder = self._buffer[self._position :]
        chunk = self._stream.read(max(_CHUNK_BYTES, len(remainder)))  # doubling keeps a long record linear
        self._buffer_offset += self._position
        self._buffer, self._position, self._is_exhausted = remainder + chunk, 0, not chunk
