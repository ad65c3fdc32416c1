import os
import subprocess
import sys
from datetime import datetime

import polars as pl
import pytest

from topicdice.io.readers.parquet import read_row_range

FORK_SCRIPT = """
import os, signal, sys
import polars as pl
from topicdice.io.readers.documents import DocumentReader, ReadOptions

frame = pl.DataFrame({"text": ["some words"] * 99, "user": [{"name": "a"}] * 99})
frame.write_parquet("a.parquet")
frame.drop("user").write_excel("a.xlsx")
count_documents = lambda: [len(DocumentReader(s, ReadOptions()).read().ids) for s in ("a.parquet", "a.xlsx", frame)]
count_documents()
if not os.fork():
    signal.alarm(60)
    print(count_documents(), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_process_reads_after_parent(tmp_path):
    result = subprocess.run([sys.executable, "-c", FORK_SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.strip() == "[99, 99, 99]", result.stderr


@pytest.mark.parametrize("split_count", [1, 3, 40])
def test_row_ranges_cover_each_row_once_across_row_groups(split_count, tmp_path):
    pl.DataFrame({"n": range(25)}).write_parquet(tmp_path / "a.parquet", row_group_size=7)
    splits = [
        read_row_range(tmp_path / "a.parquet", split_index, split_count).rows for split_index in range(split_count)
    ]
    assert [row[0] for rows in splits for row in rows] == list(range(25))


def test_nanosecond_timestamps_become_datetimes(tmp_path):
    pl.DataFrame({"time": pl.Series([1001], dtype=pl.Datetime("ns"))}).write_parquet(tmp_path / "a.parquet")
    assert list(read_row_range(tmp_path / "a.parquet", 0, 1).rows) == [(datetime(1970, 1, 1, microsecond=1),)]
