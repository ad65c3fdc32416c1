import csv
import gzip
import io
import json

import polars as pl
import pytest

from topicdice.io.readers import file_splits
from topicdice.io.readers.documents import DocumentReader, ReadOptions

TEXTS = [f'Review {row}: "fine", très bien,\n\nand more words of it' + " again" * (row % 9) for row in range(12_000)]
LINES = [text.replace("\n", " ") if row % 4 else "" for row, text in enumerate(TEXTS[:-1])]


def format_csv(separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["id", "text"], *enumerate(TEXTS)])
    return text.getvalue()


def build_parquet():
    pl.DataFrame({"text": TEXTS}).write_parquet(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "quoted.csv": lambda: format_csv().encode("utf-8-sig"),
    "titled.csv": lambda: ("Export of reviews\r\n\r\n" + format_csv(";")).encode("cp1252"),
    "packed.tsv.gz": lambda: gzip.compress(format_csv("\t").encode()),
    "gaps.txt": lambda: "\n".join(LINES).encode(),
    "records.jsonl": lambda: "\n".join(json.dumps({"text": text}) for text in TEXTS).encode(),
    "rows.parquet": build_parquet,
}


def read_partitions(source):
    partitions = file_splits.partition_input(
        DocumentReader(source, ReadOptions()), lambda function, items: list(map(function, items))
    )
    return [file_splits.FileSplitReader(partition, ReadOptions()).read() for partition in partitions]


@pytest.mark.parametrize("name", FILES)
def test_splits_cover_each_document_once_in_order(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name]())
    partitions, expected = read_partitions(tmp_path / name), DocumentReader(tmp_path / name, ReadOptions()).read()
    assert len(partitions) > 2 and max(len(partition.ids) for partition in partitions) <= 0.51 * len(expected.ids)
    assert [text for partition in partitions for text in partition.texts] == expected.texts


def test_utf16_file_is_not_split(tmp_path):
    (tmp_path / "wide.csv").write_text(format_csv(), "utf-16")
    assert [len(partition.ids) for partition in read_partitions(tmp_path / "wide.csv")] == [len(TEXTS)]


def test_partitions_directory_files_with_their_ids(tmp_path):
    for number in range(12):
        (tmp_path / f"{number}.txt").write_text("some words")
    partitions = read_partitions(tmp_path)
    assert [partition.ids for partition in partitions] == [
        [f"{first + n}.txt" for n in range(3)] for first in range(0, 12, 3)
    ]


def test_reads_key_present_only_in_last_split(tmp_path):
    (tmp_path / "late.jsonl").write_bytes(FILES["records.jsonl"]() + b'\n{"text": "owl", "shop": "North"}')
    *_, last = partitions = read_partitions(tmp_path / "late.jsonl")
    assert len(partitions) > 2 and last.columns["shop"][-2:] == [None, "North"]
