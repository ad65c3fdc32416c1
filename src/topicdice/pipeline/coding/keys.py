"""The `coding_key` cell, which identifies a sheet's row and records its codes as they were written."""

import hashlib
import re
from typing import Any, NamedTuple

import numpy as np

from topicdice.core.topics import Topics
from topicdice.io.readers.table import format_cell

_PREFIX = "td1"  # has the format version; a leading letter keeps spreadsheets from converting the cell
_KEY = re.compile(r"td1_([0-9a-f]{8})_([0-9a-f]{16})_([0-9a-f]{8})_(\d{1,12})_(\d{1,12})_((?:\d{0,9}x[0-9a-f]{8}_)*)")


class RowKey(NamedTuple):
    model_digest: str
    text_digest: str
    id_digest: str
    row_number: int  # from 1
    reviewed_count: int  # of the sheet
    topics: dict[str, int | None]  # for the column digest of each code, its first topic; None for an added code

    def format_key(self) -> str:
        entries = "".join(f"{'' if topic is None else topic}x{digest}_" for digest, topic in self.topics.items())
        return "_".join([_PREFIX, *map(str, self[:-1]), entries])


def parse_key(cell: str) -> RowKey | None:
    if not (match := _KEY.fullmatch(cell.lower())):
        return None
    entries = (entry.split("x") for entry in match[6].split("_")[:-1])
    topics = {digest: int(topic) if topic else None for topic, digest in entries}
    return RowKey(match[1], match[2], match[3], int(match[4]), int(match[5]), topics)


def hash_model(topics: Topics) -> str:
    """Hash the word probabilities, so that renaming topics keeps the digest."""
    return hashlib.sha256(np.ascontiguousarray(topics.components, "<f4").data).hexdigest()[:8]


def hash_text(text: Any) -> str:
    """Hash a text or a token list. Whitespace is normalized, since formats differ in their line breaks."""
    return _hash_string(" ".join(format_cell(text).split()))[:16]


def hash_id(document_id: str) -> str:
    return _hash_string(document_id)[:8]


def hash_column(name: str) -> str:
    return _hash_string(" ".join(name.casefold().split()))[:8]


def _hash_string(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
