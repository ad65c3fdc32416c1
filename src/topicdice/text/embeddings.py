"""Document vectors from a sentence-transformers model, or from the user's own array.

PyTorch is imported only when a text is absent from the cache.
"""

import hashlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from topicdice.core.errors import InputError, Parameter
from topicdice.core.formatting import format_count
from topicdice.core.types import StrPath
from topicdice.runtime.thread_pool import ThreadPool, split_table_rows
from topicdice.text.embedding_cache import VectorCache
from topicdice.text.encoder_files import ModelFiles, normalize_model_name, resolve_model_files

if TYPE_CHECKING:
    from topicdice.text.sentence_model import SentenceModel

type Embeddings = StrPath | NDArray

_CHUNK_BYTES = 2**17  # of text encoded between two cache writes
_PROGRESS_INTERVAL_SECONDS = 5
_CACHE_KEY_VERSION = 1  # increment it when the vector of a text changes
_PARAMETER = Parameter("embeddings")


def open_embeddings(embeddings: Embeddings) -> Encoder | NDArray[np.float32]:
    """Return the validated vectors of an array or a .npy file, or else the encoder of a model, downloaded if needed."""
    if not isinstance(embeddings, str | os.PathLike) or Path(embeddings).suffix.lower() == ".npy":
        return load_vectors(embeddings)
    encoder = Encoder(embeddings, allow_download=True)
    encoder.resolve_files()
    return encoder


def load_vectors(source: Embeddings, row_count: int | None = None) -> NDArray[np.float32]:
    """Return the rows of an array or a .npy file, scaled to unit norm. Zero rows stay zero."""
    is_file = isinstance(source, str | os.PathLike)
    label = t"{_PARAMETER} {source}" if is_file else t"{_PARAMETER}"
    array: NDArray
    try:
        if isinstance(source, str | os.PathLike):
            array = np.lib.format.open_memmap(Path(source).expanduser(), mode="r")  # rejects pickled objects
        else:
            array = np.asarray(source)
    except OSError as error:
        raise InputError(t"Cannot read {label}: {error.strerror}; check the path.") from error
    except (ValueError, TypeError, EOFError) as error:
        remedy = "write it with numpy.save from an array of floats" if is_file else "pass one row per document"
        raise InputError(t"{label} is not a complete numeric array; {remedy}.") from error
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiu":
        raise InputError(
            t"{label} must be a numeric matrix with one row per document, "
            t"not an array of shape {array.shape} and dtype {array.dtype}."
        )
    if row_count is not None:
        check_row_count(array, row_count)
    vectors = np.empty(array.shape, np.float32)
    for rows in split_table_rows(*array.shape):
        block = array[rows].astype(np.float64)
        if not (is_finite := np.isfinite(block).all(axis=1)).all():
            raise InputError(
                t"Row {rows.start + is_finite.argmin() + 1:,} of {label} contains NaN or infinity; "
                t"recompute the vector, or set it to zeros."
            )
        vectors[rows] = normalize_rows(block)
    if not vectors.any():
        raise InputError(t"Every row of {label} is zero; recompute the vectors.")
    return vectors


def check_row_count(vectors: NDArray, document_count: int) -> None:
    if len(vectors) != document_count:
        raise InputError(
            t"{_PARAMETER} has {format_count(len(vectors), 'row')}, but the input has "
            t"{format_count(document_count, 'document')}; pass one row per document, in input order."
        )


def normalize_rows(vectors: NDArray) -> NDArray:
    """Return `vectors` scaled to unit norm along the last axis. Zero vectors stay zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors * np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)


class Encoder:
    """A sentence-transformers model with a disk cache of its vectors. Construction accesses no model file.

    `model` is a Hugging Face name or a directory. If `fingerprint` is given, the model files must have it.
    """

    def __init__(self, model: StrPath, *, allow_download: bool = False, fingerprint: str | None = None) -> None:
        self.model = normalize_model_name(model)
        self._allow_download, self._expected_fingerprint = allow_download, fingerprint
        self._files: ModelFiles | None = None

    def __repr__(self) -> str:
        return f"Encoder({self.model!r})"

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_sentence_model"}
        fingerprint = self._files.fingerprint if self._files else self._expected_fingerprint
        return state | {"_files": None, "_expected_fingerprint": fingerprint}

    @property
    def fingerprint(self) -> str:
        """The commit of a Hugging Face model, or a hash of the files of a directory."""
        return self.resolve_files().fingerprint

    def resolve_files(self) -> ModelFiles:
        """Locate the model files. Raise InputError if they or the `embeddings` extra are unavailable."""
        if self._files is None:
            self._files = resolve_model_files(self.model, self._allow_download, self._expected_fingerprint)
        return self._files

    def encode(
        self, texts: Sequence[str], n_jobs: int | None = None, show_progress: bool = True, role: str | None = None
    ) -> NDArray[np.float32]:
        """Return a unit vector for each text, and a zero vector for a blank text.

        `role` is "query" or "document" in retrieval, and selects the model's prompt of that name, if it has one.
        """
        files = self.resolve_files()
        prompt = files.get_prompt(role)
        # The empty text is always encoded, so that the dimension is known even if `texts` is empty.
        distinct_rows = {b"": 0}
        rows = [distinct_rows.setdefault(text.strip().encode(errors="replace"), len(distinct_rows)) for text in texts]
        distinct_texts = list(distinct_rows)
        prefix = f"{_CACHE_KEY_VERSION}\0{files.fingerprint}\0{prompt}\0".encode()
        keys = [hashlib.blake2b(prefix + text, digest_size=16).digest() for text in distinct_texts]

        with VectorCache() as cache, ThreadPool(n_jobs) as thread_pool:
            vectors = cache.read_vectors(keys)
            missing = [row for row, key in enumerate(keys) if key not in vectors]
            missing.sort(key=lambda row: len(distinct_texts[row]))  # minimizes padding
            chunks = list(_split_chunks(missing, distinct_texts))
            for chunk in self._report_progress(chunks, distinct_texts) if show_progress and chunks else chunks:
                chunk_texts = [distinct_texts[row].decode() for row in chunk]
                encoded = normalize_rows(self._sentence_model.encode_texts(chunk_texts, prompt, thread_pool))
                new_vectors = {keys[row]: vector.tobytes() for row, vector in zip(chunk, encoded, strict=True)}
                cache.write_vectors(new_vectors)
                vectors |= new_vectors

        vectors[keys[0]] = bytes(len(vectors[keys[0]]))
        buffer = bytearray().join(vectors[keys[row]] for row in rows)
        return np.frombuffer(buffer, np.float32).reshape(len(rows), len(vectors[keys[0]]) // 4)

    @cached_property
    def _sentence_model(self) -> SentenceModel:
        from topicdice.text.sentence_model import SentenceModel

        return SentenceModel(self.resolve_files().directory, self.model)

    def _report_progress(self, chunks: list[list[int]], texts: list[bytes]) -> Iterator[list[int]]:
        """Yield `chunks`, and print the completed percentage of their bytes on standard error."""
        sizes = [sum(len(texts[row]) for row in chunk) for chunk in chunks]
        text_count = sum(bool(texts[row]) for chunk in chunks for row in chunk)
        task = f"Encoding {format_count(text_count, 'text')} with {self.model}"
        print(task, file=sys.stderr, flush=True)
        last_report_time = time.monotonic()
        for index, chunk in enumerate(chunks):
            if index and time.monotonic() - last_report_time > _PROGRESS_INTERVAL_SECONDS:
                print(f"{task}: {sum(sizes[:index]) / sum(sizes):.0%}", file=sys.stderr, flush=True)
                last_report_time = time.monotonic()
            yield chunk


def _split_chunks(rows: list[int], texts: list[bytes]) -> Iterator[list[int]]:
    """Yield consecutive runs of `rows` whose texts total about _CHUNK_BYTES."""
    start = byte_count = 0
    for stop, row in enumerate(rows, 1):
        byte_count += len(texts[row])
        if byte_count >= _CHUNK_BYTES or stop == len(rows):
            yield rows[start:stop]
            start, byte_count = stop, 0
