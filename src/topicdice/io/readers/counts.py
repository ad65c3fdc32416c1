"""Read count matrices: UCI bag-of-words, LDA-C, Matrix Market, SciPy .npz and gensim corpora."""

import io
import pickle
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from topicdice.core.errors import InputError, Parameter
from topicdice.io.archive import container
from topicdice.io.readers.documents import ReadOptions, get_source_paths
from topicdice.io.readers.formats import PLAIN_TEXT
from topicdice.io.readers.streams import (
    check_decompressed_size,
    get_suffix,
    read_bytes,
    read_lines,
    resolve_existing_path,
)

MAX_DIMENSION = 100_000_000  # rows or columns
_DENSITY_CHECK_DIMENSION = 1_000_000  # a larger dimension requires one nonzero per 1,000 rows or columns
_CONTENT_DETECTED_SUFFIXES = ("", ".txt", ".dat", ".uci", ".bow", ".ldac", ".lda-c", ".blei")
_LDAC_LINE = re.compile(r"\s*\d+(?:\s+\d+:[-+\d.eE]+)*+\s*")
_INTEGER_FIELD = re.compile(rb"(?i)\A(\s*%%MatrixMarket\s+\w+\s+\w+\s+)(?:unsigned-)?integer")
_CHUNK_LINES = 100_000


class CountTable(NamedTuple):
    """A document-word matrix, and the word of each column if a vocabulary is available."""

    matrix: sp.csr_matrix
    words: list[str] | None
    is_width_inferred: bool = False  # the format does not store trailing empty columns


def read_counts(source: Any, vocabulary: Any = None, read_options: ReadOptions | None = None) -> CountTable | None:
    """Return the count matrix in `source`, or None if `source` contains documents.

    `vocabulary` is a list, a mapping between words and column indices, or a path. It defaults to a sibling file.
    """
    paths = [_resolve_counts_path(resolve_existing_path(path)) for path in get_source_paths(source)]
    readers = [_select_reader(path) for path in paths]
    if any(readers):
        if len(paths) > 1:
            counts_path = paths[readers.index(max(readers, key=bool))]
            raise InputError(f"{counts_path} contains counts; pass it as the only input.")
        source_name, matrix = str(paths[0]), readers[0](paths[0])
        vocabulary = _find_vocabulary_file(paths[0]) if vocabulary is None else vocabulary
    elif sp.issparse(source) or (isinstance(source, np.ndarray) and source.dtype.kind in "biuf" and source.ndim == 2):
        source_name, matrix = "the matrix", sp.coo_matrix(source)
    elif (frame_values := _extract_frame_values(source)) is not None:
        source_name, matrix = "the frame", sp.coo_matrix(frame_values)
        has_column_names = vocabulary is None and list(source.columns) != list(range(matrix.shape[1]))
        vocabulary = list(source.columns) if has_column_names else vocabulary
    elif not paths and _is_gensim_corpus(source):
        source_name, matrix = "the corpus", _build_matrix_from_pairs(source, "the corpus")
    elif vocabulary is not None:
        raise InputError(
            t"{Parameter('vocabulary')} applies to counts, but this input contains texts; "
            t"omit it, or use {Parameter('terms')}."
        )
    else:
        return None

    for option in ("text", "id", "sheet", "header"):
        if getattr(read_options, option, None) not in (None, ()):
            raise InputError(t"{Parameter(option)} applies to a table of texts, but {source_name} has counts; omit it.")
    if matrix.dtype.kind not in "biuf" or not np.all(np.isfinite(matrix.data) & (matrix.data >= 0)):
        row = matrix.row[np.argmin(np.isfinite(matrix.data) & (matrix.data.real >= 0))] + 1
        raise InputError(f"Document {row} of {source_name} has a count that is negative or not a number; correct it.")
    words = None if vocabulary is None else resolve_vocabulary(vocabulary)
    vocabulary_size = matrix.shape[1] if words is None else len(words)
    is_width_inferred = readers == [_read_ldac] or source_name == "the corpus"
    if vocabulary_size < matrix.shape[1] or (vocabulary_size > matrix.shape[1] and not is_width_inferred):
        remedy = "put documents in the rows" if vocabulary_size == matrix.shape[0] else "use the matching vocabulary"
        raise InputError(
            f"The vocabulary has {vocabulary_size:,} words and {source_name} has {matrix.shape[1]:,} columns; {remedy}."
        )
    matrix = sp.csr_matrix((matrix.data.astype(float), matrix.coords), (matrix.shape[0], vocabulary_size))
    return CountTable(matrix, words, is_width_inferred)


def is_counts_path(path: Path) -> bool:
    return bool(_select_reader(_resolve_counts_path(path)))


def _resolve_counts_path(path: Path) -> Path:
    """Resolve a directory of at most five entries with exactly one counts file to that file."""
    files = list(islice(path.iterdir(), 6)) if path.is_dir() else []
    count_files = [file for file in files if len(files) < 6 and _select_reader(file)]
    if len(count_files) != 1:
        return path
    # A text such as "1 12:30" is also a line of LDA-C.
    text_files = [file for file in files if get_suffix(file) in PLAIN_TEXT.suffixes]
    is_among_texts = count_files[0] in text_files and len(text_files) > 1
    is_false_positive = (
        is_among_texts and _select_reader(count_files[0]) is _read_ldac and not _find_vocabulary_file(count_files[0])
    )
    return path if is_false_positive else count_files[0]


def _select_reader(path: Path) -> Any:
    suffix = get_suffix(path)
    if not path.is_file():
        return None
    if suffix == ".npz":
        return _read_npz
    if suffix in (".mtx", ".mm"):
        return _read_matrix_market
    if suffix not in _CONTENT_DETECTED_SUFFIXES and not path.name.lower().startswith("docword."):
        return None
    lines = [line for line in islice(read_lines(path, "latin-1"), 20) if line.strip()]
    if lines:
        lines[0] = lines[0].removeprefix("\xef\xbb\xbf")
        if lines[0].lower().startswith("%%matrixmarket"):
            return _read_matrix_market
    if len(lines) > 3 and all(line.strip().isdigit() for line in lines[:3]) and len(lines[3].split()) == 3:
        return _read_uci
    if any(":" in line and _LDAC_LINE.fullmatch(line) for line in lines) and _LDAC_LINE.fullmatch(lines[0]):
        return _read_ldac
    return None


def _build_matrix(source_name: object, cells: np.ndarray, shape: tuple[int, int]) -> sp.coo_matrix:
    """Build a matrix from zero-based (document, word, count) triples."""
    _check_shape(source_name, shape, len(cells))
    return sp.coo_matrix((cells[:, 2], cells[:, :2].T.astype(np.int64)), shape)


def _check_shape(source_name: object, shape: tuple[int, ...], nonzero_count: int) -> None:
    if max(shape) > min(MAX_DIMENSION, max(_DENSITY_CHECK_DIMENSION, 1000 * nonzero_count)):
        raise InputError(
            f"{source_name} declares {shape[0]:,} documents and {shape[1]:,} words for {nonzero_count:,} counts, "
            "which is past the limit; check its header and its word indices."
        )


def _iterate_numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(read_lines(path, "utf-8"), 1) if not line.isspace())


def _read_uci(path: Path) -> sp.coo_matrix:
    lines = _iterate_numbered_lines(path)
    header_lines = [line.strip() for _, line in islice(lines, 3)]
    if not all(line.isdecimal() and len(line) < 19 for line in header_lines):
        raise InputError(f"The first three lines of {path} must be the numbers of documents, words and counts.")
    document_count, vocabulary_size, expected_count = map(int, header_lines)
    cells = _parse_triples(path, lines, (document_count, vocabulary_size), expected_count)
    return _build_matrix(path, cells, (document_count, vocabulary_size))


def _parse_triples(
    path: Path, lines: Iterator[tuple[int, str]], shape: tuple[int, int], expected_count: int
) -> np.ndarray:
    """Parse lines of `document word count` with one-based indices."""

    def parse_lines(texts: list[str]) -> np.ndarray | None:
        try:
            cells = np.loadtxt(texts, ndmin=2, comments=None)
        except ValueError:
            return None
        indices = cells[:, :2]
        is_valid = cells.shape[1] == 3 and np.all((indices >= 1) & (indices <= shape) & (indices == np.floor(indices)))
        return cells - (1, 1, 0) if is_valid else None

    chunks = [np.empty((0, 3))]
    while chunk := list(islice(lines, _CHUNK_LINES)):
        if (cells := parse_lines([line for _, line in chunk])) is None:
            number = next(number for number, line in chunk if parse_lines([line]) is None)
            raise InputError(
                f"Line {number} of {path} must contain a document from 1 to {shape[0]}, a word from 1 to "
                f"{shape[1]} and a count; correct it."
            )
        chunks.append(cells)
    if (actual_count := sum(map(len, chunks))) != expected_count:
        raise InputError(f"{path} has {actual_count:,} counts but declares {expected_count:,}; it may be truncated.")
    return np.concatenate(chunks)


def _read_ldac(path: Path) -> sp.coo_matrix:
    def iterate_documents() -> Iterator[np.ndarray]:
        for number, line in _iterate_numbered_lines(path):
            try:
                values = np.array(line.replace(":", " ").split(), float) if _LDAC_LINE.fullmatch(line) else None
            except ValueError:
                values = None
            if values is None or values[0] != len(values) // 2:
                raise InputError(f"Line {number} of {path} must be a number N and N pairs word:count; correct it.")
            yield values[1:]

    return _build_matrix_from_pairs(iterate_documents(), path)


def _build_matrix_from_pairs(documents: Iterable[Any], source_name: object) -> sp.coo_matrix:
    try:
        rows = [np.array(document, float).reshape(-1, 2) for document in documents]
    except InputError:
        raise
    except TypeError, ValueError:
        raise InputError(f"Each document of {source_name} must be a list of (word index, count) pairs.") from None
    cells = np.column_stack([np.repeat(np.arange(len(rows)), [len(row) for row in rows]), np.concatenate(rows)])
    if not np.all((cells[:, 1] >= 0) & (cells[:, 1] < MAX_DIMENSION)):
        raise InputError(f"{source_name} has a word index below 0 or over {MAX_DIMENSION:,}; number the words from 0.")
    return _build_matrix(source_name, cells, (len(rows), int(cells[:, 1].max(initial=0)) + 1))


def _read_matrix_market(path: Path) -> sp.coo_matrix:
    from scipy.io import mminfo, mmread

    data = "".join(read_lines(path, "utf-8")).rstrip().encode() + b"\n"
    # SciPy truncates 1e+05 and 2.5 in a file whose header says integer, and R writes such files.
    data = _INTEGER_FIELD.sub(rb"\1real", data, count=1)
    try:
        *shape, nonzero_count = mminfo(io.BytesIO(data))[:3]
        _check_shape(path, tuple(shape), nonzero_count)
        if nonzero_count > len(data):
            raise ValueError("it is too short for the counts that its header declares")
        return sp.coo_matrix(mmread(io.BytesIO(data), spmatrix=False))
    except InputError:
        raise
    except (ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a complete Matrix Market file ({str(error).rstrip('.')}); export it again."
        ) from None


def _read_npz(path: Path) -> sp.coo_matrix:
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as zip_file:
            check_decompressed_size(path, sum(entry.file_size for entry in zip_file.infolist()), path.stat().st_size)
            container.check_sizes(zip_file, len(data))
            container.read_arrays(zip_file)  # rejects object arrays and invalid shapes
        matrix = sp.load_npz(io.BytesIO(data))
        _check_shape(path, (*matrix.shape, 0), matrix.nnz)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return sp.coo_matrix(matrix)
    except InputError:
        raise
    except (*container.CORRUPT_FILE_ERRORS, AttributeError):
        raise InputError(f"{path} is corrupt or has no sparse matrix; write it with scipy.sparse.save_npz.") from None


def _extract_frame_values(source: Any) -> np.ndarray | None:
    """Return the values of an all-numeric pandas or Polars frame. An all-NaN column counts as empty texts."""
    if not all(hasattr(type(source), name) for name in ("columns", "to_numpy")) or min(source.shape) == 0:
        return None
    is_polars = hasattr(type(source), "lazy")
    if not all(dtype.is_numeric() if is_polars else dtype.kind in "iuf" for dtype in source.dtypes):
        return None
    values = (source.cast(float) if is_polars else source.astype(float)).to_numpy()
    return None if np.isnan(values).all(axis=0).any() else values


def _is_gensim_corpus(source: Any) -> bool:
    """Return whether `source` has lists of (word index, count) pairs. One-shot iterators are not inspected."""
    from_gensim = any(base_class.__module__.startswith("gensim.") for base_class in type(source).__mro__)
    if not isinstance(source, list | tuple) and not (from_gensim and isinstance(source, Iterable)):
        return False
    first_document = next((document for document in source if not isinstance(document, list | tuple) or document), None)
    return (
        isinstance(first_document, list | tuple)
        and isinstance(first_document[0], list | tuple)
        and len(first_document[0]) == 2
    )


def _find_vocabulary_file(path: Path) -> Path | None:
    name = re.sub(r"(?i)\.gz\Z", "", path.name)
    stem = Path(name).stem
    candidates = [re.sub(r"(?i)\Adocword", "vocab", name), f"{name}.vocab", f"{stem.removesuffix('_bow')}_wordids.txt"]
    candidates += [stem + suffix for suffix in (".vocab", ".vocab.txt", ".dict", ".dictionary")]
    candidates += ["vocab.txt", "vocabulary.txt", "dictionary.txt"]
    candidate_paths = (
        path.with_name(candidate + gzip_suffix)
        for candidate in candidates
        if candidate != name
        for gzip_suffix in ("", ".gz")
    )
    return next((candidate for candidate in candidate_paths if candidate.is_file()), None)


def resolve_vocabulary(vocabulary: Any) -> list[str]:
    """Return the word of each column, from a list, a mapping between words and column indices, or a path."""
    source_name = "The vocabulary"
    if paths := get_source_paths(vocabulary):
        source_name, vocabulary = str(paths[0]), _read_vocabulary(resolve_existing_path(paths[0]))
    if isinstance(vocabulary, Mapping):
        pairs = [(key, value) if isinstance(key, Integral) else (value, key) for key, value in vocabulary.items()]
        if {column for column, _ in pairs} != set(range(len(pairs))):
            raise InputError(
                f"{source_name} does not number its words 0, 1, 2 and so on; call compactify() on it first."
            )
        vocabulary = [word for _, word in sorted(pairs)]
    words = [str(word) for word in vocabulary]
    if len(set(words)) < len(words):
        raise InputError(f"{source_name} lists {Counter(words).most_common(1)[0][0]!r} twice; make the words unique.")
    return words


def _read_vocabulary(path: Path) -> list[str] | dict[Any, Any]:
    if (data := read_bytes(path))[:1] == b"\x80":
        return _load_gensim_dictionary(path, data)
    lines = [line.strip() for line in read_lines(path, None)]
    while lines and not lines[-1]:
        lines.pop()
    rows = [line.split("\t") for line in lines[1:]]
    if rows and all(len(row) == 3 and row[0].isdecimal() for row in rows) and lines[0].isdecimal():
        return {int(row[0][:18]): row[1] for row in rows}  # Dictionary.save_as_text
    return lines


class _AttributeContainer:
    """Receives the fields of a pickled gensim dictionary."""


class _DictionaryUnpickler(pickle.Unpickler):
    """Builds plain data only. No class or function that the file names is imported or called."""

    def find_class(self, module: str, name: str) -> type:
        if (module, name) != ("gensim.corpora.dictionary", "Dictionary"):
            raise pickle.UnpicklingError(name)
        return type("Dictionary", (_AttributeContainer,), {})


def _load_gensim_dictionary(path: Path, data: bytes) -> dict[int, str]:
    try:
        return {
            int(column): str(word) for word, column in _DictionaryUnpickler(io.BytesIO(data)).load().token2id.items()
        }
    except (*container.CORRUPT_FILE_ERRORS, pickle.UnpicklingError, AttributeError, IndexError, MemoryError):
        raise InputError(f"{path} is not a plain gensim dictionary; write it with Dictionary.save_as_text.") from None
