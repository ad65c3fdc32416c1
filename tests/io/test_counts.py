import gzip
import io
import pickle
import sys
import types

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from topicdice.core.errors import InputError
from topicdice.io.readers.counts import read_counts

COUNTS = [[2, 0, 1], [0, 0, 0], [0, 5, 0]]
WORDS = ["fox", "owl", "猫"]
UCI = "3\n3\n3\n1 1 2\n1 3 1\n3 2 5\n"
MATRIX_MARKET = "%%MatrixMarket matrix coordinate real general\n3 3 3      \n1 1 2\n1 3 1\n3 2 5\n"


def build_npz(matrix):
    sp.save_npz(buffer := io.BytesIO(), matrix)
    return buffer.getvalue()


def write_file(directory, name, content):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


@pytest.mark.parametrize(
    ("name", "content", "vocabulary"),
    [
        ("docword.zoo.txt.gz", gzip.compress(UCI.encode()), "vocab.zoo.txt"),
        ("zoo.txt", "\ufeff" + UCI.replace("\n", "\r\n"), "vocab.txt"),
        ("zoo.dat", "2 0:2 2:1\n0\n1 1:5\n", "vocab.txt"),
        ("zoo.lda-c", "2 0:2 2:1\n0 \n1 1:5.0", "zoo.lda-c.vocab"),
        ("zoo.mtx", MATRIX_MARKET, "zoo.vocab"),
        ("zoo.npz", build_npz(sp.csc_array(COUNTS)), "vocabulary.txt"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_reads_counts_and_vocabulary_in_each_format(tmp_path, name, content, vocabulary):
    write_file(tmp_path, vocabulary, "\n".join(WORDS) + "\n")
    for source in (write_file(tmp_path, name, content), tmp_path):
        table = read_counts(source)
        assert (table.matrix.toarray().tolist(), table.words) == (COUNTS, WORDS)


def test_reads_in_memory_gensim_corpus_with_text_dictionary(tmp_path):
    corpus = [[(0, 2), (2, 1)], [], [(1, 5)]]
    text = write_file(tmp_path, "ids.txt", "3\n0\tfox\t1\n2\t猫\t1\n1\towl\t1\n")
    for vocabulary in (dict(enumerate(WORDS)), {word: column for column, word in enumerate(WORDS)}, text):
        table = read_counts(corpus, vocabulary)
        assert (table.matrix.toarray().tolist(), table.words) == (COUNTS, WORDS)


def test_unpickles_gensim_dictionary_without_executing_code(tmp_path, monkeypatch):
    module = types.ModuleType("gensim.corpora.dictionary")
    module.Dictionary = type("Dictionary", (), {"__module__": module.__name__})
    dictionary = module.Dictionary()
    dictionary.token2id = {word: column for column, word in enumerate(WORDS)}
    with monkeypatch.context() as patch:
        for name in ("gensim", "gensim.corpora", module.__name__):
            patch.setitem(sys.modules, name, module)
        write_file(tmp_path, "zoo.dict", pickle.dumps(dictionary))
    counts = write_file(tmp_path, "zoo.mm", MATRIX_MARKET)
    assert read_counts(counts).words == WORDS

    executable_class = type("Trap", (), {"__reduce__": lambda _: ((tmp_path / "ran").touch, ())})
    with pytest.raises(InputError, match="not a plain gensim dictionary"):
        read_counts(counts, write_file(tmp_path, "trap.dict", pickle.dumps(executable_class())))
    assert not (tmp_path / "ran").exists()


def test_texts_are_not_detected_as_counts(tmp_path):
    assert read_counts(write_file(tmp_path, "a.txt", "3 foxes\n10:30 meeting\n")) is None
    assert read_counts([["red", "fox"], ["ab", "cd"]]) is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", UCI.replace("1 3 1", "1 3"), "Line 5 of"),
        ("a.txt", UCI.replace("3 2 5", "4 2 5"), "Line 6 of"),
        ("a.txt", UCI[:-6], "has 2 counts but declares 3"),
        ("a.txt", UCI.replace("3 2 5", "3 2 -5"), "Document 3 .* negative"),
        ("a.txt", UCI.replace("1 3 1", "1 3 nan"), "Document 1 .* not a number"),
        ("a.txt", "9000000000" + UCI[1:], "past the limit"),
        ("a.dat", "1 0:2\n3 0:1 1:1\n", "Line 2 of"),
        ("a.mtx", MATRIX_MARKET[:-6], "not a complete Matrix Market file"),
        ("a.mtx", MATRIX_MARKET.replace("3 3 3", "3 3 3000000000"), "not a complete Matrix Market file"),
        ("a.npz", "not a zip", "corrupt"),
    ],
)
def test_invalid_counts_error_reports_the_location(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_counts(write_file(tmp_path, name, content))


def test_rejects_mismatched_or_duplicate_vocabulary():
    with pytest.raises(InputError, match=r"2 words .* 3 columns"):
        read_counts(np.array(COUNTS), WORDS[:2])
    with pytest.raises(InputError, match="'fox' twice"):
        read_counts(np.array(COUNTS), ["fox", "owl", "fox"])


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    content=st.sampled_from([UCI, "2 0:2 2:1\n0\n1 1:5\n"]),
    offset=st.integers(0, 25),
    deleted_length=st.integers(0, 3),
    inserted_text=st.sampled_from(["", *" \n:-.e0²x", "9" * 30, "1e999", "nan"]),
)
def test_mutated_counts_file_parses_or_raises_input_error(
    tmp_path_factory, content, offset, deleted_length, inserted_text
):
    path = write_file(
        tmp_path_factory.getbasetemp(),
        "edited.dat",
        content[:offset] + inserted_text + content[offset + deleted_length :],
    )
    try:
        table = read_counts(path)
    except InputError as error:
        assert "edited.dat" in str(error)
    else:
        assert table is None or np.all(np.isfinite(table.matrix.data) & (table.matrix.data >= 0))
