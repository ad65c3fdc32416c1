import io
import random
from itertools import accumulate

import pytest

from topicdice.io.readers import delimited, file_splits, record_ends
from topicdice.io.readers.documents import DocumentReader, ReadOptions

CELLS = ["plain", 'a 5" screen', '"two\nlines"', '"say ""so""\n\nnow"', ' "padded\ncell"', '"a{0}\n""{0}b"', '""']


@pytest.mark.parametrize("separator", [",", "\t", "|", "，"])
@pytest.mark.parametrize("chunk_bytes", [7, 1000])
def test_record_ends_match_the_parser(separator, chunk_bytes, monkeypatch):
    monkeypatch.setattr(record_ends, "_CHUNK_BYTES", chunk_bytes)
    rng = random.Random(0)
    records = [separator.join([*rng.choices(CELLS, k=2), "end\n"]).format(separator) for _ in range(200)]
    records[50] = separator.join(['"Great" phone', "b", "end\n"])
    lines = "".join(records).splitlines(keepends=True)
    line_starts = list(accumulate((len(line.encode()) for line in lines), initial=0))
    expected = [line_starts[number - 1] for number, _ in delimited.parse_records(lines, separator, "", [])]
    stream = io.BytesIO("".join(records).encode())
    actual = list(record_ends.find_record_ends(stream, range(0, line_starts[-1], 150), separator.encode()))
    assert len(expected) == 200 and len(actual) > 20 and set(actual) <= {*expected, line_starts[-1]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030"])
def test_a_file_with_an_unquoted_inch_mark_is_split_between_records(encoding, tmp_path):
    lines = [f'{row},"屏幕很好 line {row},\nsecond line\nthird, line"\r\n' for row in range(9000)]
    lines[20] = '20,a 5" screen\r\n'
    (path := tmp_path / "a.csv").write_bytes("".join(["id,text\r\n", *lines]).encode(encoding))
    read_options = ReadOptions(encoding=encoding)
    partitions = file_splits.partition_input(
        DocumentReader(path, read_options), lambda function, items: list(map(function, items))
    )
    texts = [
        text for partition in partitions for text in file_splits.FileSplitReader(partition, read_options).read().texts
    ]
    assert len(partitions) > 2 and texts == DocumentReader(path, read_options).read().texts
