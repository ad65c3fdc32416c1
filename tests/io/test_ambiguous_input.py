"""Ambiguous input is read correctly, read with a warning, or rejected."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from topicdice.core.errors import InputError
from topicdice.core.topics import Topics
from topicdice.io.readers.counts import read_counts
from topicdice.io.readers.documents import DocumentReader, ReadOptions
from topicdice.io.readers.names import read_names

TEXTS = ["good battery life", "bad screen here", "slow courier"]


@pytest.fixture
def file_writer(tmp_path):
    def write_file(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


def read_texts_and_warnings(source, **options):
    reader = DocumentReader(source, ReadOptions(**options))
    return reader.read().texts, " ".join(reader.warning_messages)


@pytest.mark.parametrize("trailing_bytes", [b"", b"\nfine\n"])
@pytest.mark.parametrize(
    ("valid_text", "invalid_bytes"), [("电池很耐用，充电也快", "电池".encode()[:-1]), ("très bon", b"caf\xe9")]
)
def test_invalid_utf8_byte_error_reports_the_line(file_writer, valid_text, invalid_bytes, trailing_bytes):
    with pytest.raises(InputError, match=r"Line 201 of .* not valid utf-8"):
        read_texts_and_warnings(file_writer("a.txt", f"{valid_text}\n".encode() * 200 + invalid_bytes + trailing_bytes))


def test_warns_once_per_detected_non_unicode_encoding(file_writer, tmp_path):
    for name in ("a.txt", "b.txt"):
        path = file_writer(name, "电池很耐用，充电也快".encode("gbk"))
    assert read_texts_and_warnings(tmp_path)[1].count("and 1 other file: the encoding seems to be gb18030") == 1
    assert (
        read_texts_and_warnings(path, encoding="gbk")[1]
        == read_texts_and_warnings(file_writer("c.txt", "plain"))[1]
        == read_texts_and_warnings(file_writer("d.txt", "très"))[1]
        == ""
    )


@pytest.mark.filterwarnings("ignore:.*seems to be")
def test_names_are_read_in_an_encoding_of_the_models_language(file_writer):
    topics = Topics.from_components(np.eye(2), ["电池续航", "这个质量"], np.ones(2))
    for name in ("篮球", "娱乐", "酒"):  # their bytes are also valid cp949
        assert read_names(file_writer("a.csv", f"topic,name\r\n0,{name}".encode("gbk")), topics) == {0: name}


WARNING_CASES = {
    "header.csv": (
        "Great phone\nCourier lost my parcel again today\nScreen is dim and weak\n",
        "line 1 .*header=False",
    ),
    "quote.csv": ('id,text\n1,"Great phone\n2,bad battery\n3,the screen is 5"\n4,nice\n', "opens on line 2"),
    "quote.tsv": ('shop\ttext\nNorth\t"Great phone\nSouth\tthe screen is 5"\nEast\tnice\n', "opens on line 2"),
    "ragged.csv": ("id,text,note,\n1,good battery,a,\n2,bad screen, and slow,b\n3,slow van,c,\n", "first on line 3"),
    "sentences.json": (json.dumps([{"text": TEXTS}, {"text": TEXTS[:1]}]), "if they are sentences"),
}


@pytest.mark.parametrize("name", WARNING_CASES)
def test_warns_about_possible_data_loss(file_writer, name):
    content, pattern = WARNING_CASES[name]
    assert re.search(pattern, read_texts_and_warnings(file_writer(name, content))[1])


def test_quotes_in_unquoted_tsv_do_not_merge_rows(file_writer):
    texts = ['"Great phone overall', "bad battery life here", 'the screen is 5"', "nice courier today"]
    assert read_texts_and_warnings(
        file_writer("a.tsv", "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts)))
    ) == (texts, "")


@pytest.mark.parametrize(
    "lines",
    [
        ["text", "物流很快，包装不错", "太贵了，不好用", "电池耐用，屏幕清楚"],
        ["review", "Good battery, bad screen", "Slow courier, lost parcel", "nice price, fast delivery"],
        ["text", "fish &amp; chips", "salt &amp; vinegar", "tea &amp; cake"],
    ],
)
def test_one_named_column_is_not_split(file_writer, lines):
    assert read_texts_and_warnings(file_writer("a.csv", "\n".join(lines))) == (lines[1:], "")


def test_sentences_do_not_become_tokens(file_writer):
    frame = pd.DataFrame({"id": [7, 8, 9], "text": TEXTS})
    wrapped = file_writer("a.json", json.dumps({"count": 3, "texts": TEXTS}))
    for source in (
        wrapped,
        file_writer("b.json", frame.to_json(orient="values")),
        frame[["text"]].values,
        enumerate(TEXTS),
    ):
        assert read_texts_and_warnings(source)[0] == TEXTS
    tokens = [["New York", "rent"], ["Los Angeles", "sun"], ["San Diego", "zoo"]]
    assert read_texts_and_warnings(tokens) == (tokens, "")


def test_lists_of_sentences_are_joined(file_writer):
    sentences = ["The battery lasts all day long.", "But the courier lost my first parcel."]
    records = file_writer("a.json", json.dumps([{"text": sentences}, {"text": sentences[:1]}]))
    for source in (records, [sentences, sentences[:1]]):
        assert read_texts_and_warnings(source)[0] == ["\n\n".join(sentences), sentences[0]]


def test_joins_rich_text_segments(file_writer):
    assert read_texts_and_warnings(file_writer("a.jsonl", '{"text": ["see ", {"type": "link", "text": "battery"}]}'))[
        0
    ] == ["see battery"]


def test_bytes_are_read_as_utf8():
    assert read_texts_and_warnings(pd.DataFrame({"text": ["très bon".encode(), None]}))[0] == ["très bon", ""]
    with pytest.raises(InputError, match=r"Document 2 .* not UTF-8"):
        read_texts_and_warnings(pd.DataFrame({"text": [b"fine", b"caf\xe9 noir"]}))


def test_directory_with_one_ldac_like_text_is_not_counts(file_writer, tmp_path):
    for name, text in {"a.txt": TEXTS[0], "b.txt": TEXTS[1], "c.txt": "1 12:30"}.items():
        file_writer(name, text)
    assert read_counts(tmp_path) is None


def test_sheet_option_requires_workbook(file_writer):
    with pytest.raises(InputError, match="omit sheet"):
        read_texts_and_warnings(file_writer("a.csv", "text\nfox\n"), sheet="May")
