import gzip
import json
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from topicdice.core.errors import InputError
from topicdice.io.readers.documents import ReadOptions
from topicdice.io.readers.long_tables import read_long_table
from topicdice.io.writers.workbook import write_workbook

ROWS = [("0007", "jazz", 2), ("7", "摇滚", 1), ("NA", "jazz", 4), ("0007", "jazz", 1), ("10", "folk", 0)]
CELLS = {("0007", "jazz"): 3, ("7", "摇滚"): 1, ("NA", "jazz"): 4}
NAMES = ["user", "tag", "plays"]
CSV_CONTENT = "user,tag,plays\n" + "".join(f"{user},{tag},{plays}\n" for user, tag, plays in ROWS)


def get_cell_counts(table):
    array = table.to_array()
    keys = zip(
        *([items[i] for i in codes] for items, codes in zip(table.items, array.coords, strict=True)), strict=True
    )
    return dict(zip(keys, array.data.tolist(), strict=True))


def read_content(tmp_path, content, name="t.csv", columns=("user", "tag"), count="plays", **read_options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_long_table(tmp_path / name, columns, count, ReadOptions(**read_options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CSV_CONTENT),
        ("t.CSV", CSV_CONTENT.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig")),
        ("t.txt", CSV_CONTENT.replace(",", "\t").encode("utf-16")),
        ("t.csv", "Listening in May\n\n" + CSV_CONTENT.replace("user,tag", "User, TAG").replace("\n7", "\n,,\n\n7")),
        ("t.csv.gz", gzip.compress(CSV_CONTENT.encode(), mtime=0)),
        ("t.jsonl", "\n".join(json.dumps(dict(zip(NAMES, row, strict=True))) for row in ROWS)),
    ],
)
def test_file_variants_yield_equal_cells(tmp_path, name, content):
    table = read_content(tmp_path, content, name)
    assert get_cell_counts(table) == CELLS
    assert table.items == [["7", "10", "0007", "NA"], ["folk", "jazz", "摇滚"]]


@pytest.mark.parametrize(
    "source",
    [
        pd.DataFrame(ROWS, columns=NAMES),
        pd.DataFrame(ROWS, columns=NAMES).groupby(["user", "tag"]).sum(),
        pl.DataFrame(ROWS, NAMES, orient="row").lazy(),
        ROWS[::-1],
        [dict(zip(NAMES, row, strict=True)) for row in ROWS],
    ],
)
def test_frames_and_lists_yield_equal_cells(source):
    assert get_cell_counts(read_long_table(source, ["user", "tag"], "plays")) == CELLS


def test_counts_default_to_one_and_unused_count_column_warns(tmp_path):
    table = read_content(tmp_path, CSV_CONTENT.replace("plays", "Qty"), count=None)
    assert get_cell_counts(table) == {("0007", "jazz"): 2, ("7", "摇滚"): 1, ("NA", "jazz"): 1, ("10", "folk"): 1}
    assert "set count to 'Qty'" in table.warning_messages[0]


def test_detects_count_column_unless_disabled(tmp_path):
    content = CSV_CONTENT.replace("plays", "Count")
    assert get_cell_counts(read_content(tmp_path, content, count=None)) == CELLS
    assert read_content(tmp_path, content, count="").counts.tolist() == [1] * 5
    words = read_long_table([{"user": "a", "tag": "b", "frequency": "weekly"}], ["user", "tag"])
    assert words.counts.tolist() == [1]


def test_selects_headerless_columns_by_number(tmp_path):
    assert (
        get_cell_counts(read_content(tmp_path, CSV_CONTENT.partition("\n")[2], columns=["1", "2"], count="3")) == CELLS
    )


def test_counts_may_have_decimal_commas_and_thousands(tmp_path):
    assert read_content(tmp_path, "user;tag;plays\na;x;1,5\nb;x;1\xa0200\nc;x;３\n").counts.tolist() == [1.5, 1200, 3]


def read_count_column(tmp_path, counts):
    return read_content(tmp_path, "user;tag;plays\n" + "".join(f"a;x;{count}\n" for count in counts.split()))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ("13.883 1,5", 13883),
        ("13.883 1.234.567", 13883),
        ("13.883 1.200 7", 13883),
        ("13,883 1,200 7", 13883),
        ("13.883 2.5", 13.883),
        ("13.883 0.125", 13.883),
        ("13.883 12000", 13.883),
        ("13,8830 7", 13.883),
    ],
)
def test_infers_decimal_mark_from_column(tmp_path, counts, expected):
    assert read_count_column(tmp_path, counts).counts[0] == expected


@pytest.mark.parametrize("counts", ["7 13.883", "7 13,883", "1200 13.883", "13.883 1.200", "7 13.883 1,200"])
def test_rejects_ambiguous_decimal_mark(tmp_path, counts):
    with pytest.raises(InputError, match=r"Line [23] .*'13.883'.* thousands or for decimals"):
        read_count_column(tmp_path, counts)


def test_typed_numbers_are_unambiguous(tmp_path):
    cover_sheet, plays = {"note": ["What the listeners played in the month of May"] * 12}, [13.883, 7]
    write_workbook(tmp_path / "t.xlsx", {"about": cover_sheet, "plays": {"user": "ab", "tag": "xy", "plays": plays}})
    for source in (tmp_path / "t.xlsx", [("a", "x", Decimal("13.883")), ("b", "y", "7")]):
        assert read_long_table(source, ["user", "tag"], "plays").counts.tolist() == plays


def test_error_reports_physical_line_number(tmp_path):
    content = 'May\n\nuser,tag,plays\n"two\nlines",x,1\n' + "a,x,1\n\n" * 1500 + "b,,1\na,x,1\n"
    with pytest.raises(InputError, match=r"Line 3006 of .* no 'tag'"):
        read_content(tmp_path, content)


@pytest.mark.parametrize("similar_items", [("green tea", "green  tea"), ("1", "1.0")])
def test_warns_about_near_duplicate_items(similar_items):
    assert "are two items" in read_long_table([(item, "x") for item in similar_items], ["a", "b"]).warning_messages[0]


def test_retains_ambiguous_items_with_warning():
    table = read_long_table([("aB", "NA"), ("Ab", "ZA")], ["video", "country"])
    assert table.items == [["Ab", "aB"], ["NA", "ZA"]]
    assert "'Ab' and 'aB'" in table.warning_messages[0] and "'NA' in 'country'" in table.warning_messages[1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("ann,,3", r"Line 7 of .*t\.csv \(user 'ann', plays '3'\) has no 'tag'"),
        ("ann,pop,", r"Line 7 .* has no 'plays'"),
        ("ann,pop,-3", r"Line 7 .*'-3'\) has a negative 'plays'"),
        ("ann,pop,many", r"Line 7 .*'many'\) has a 'plays' that is not a number"),
        ("ann,pop,inf", "not a number"),
        ("1.23457E+17,pop,1", "Line 7 .* 'user' that a spreadsheet has rounded"),
        ("ann,pop", "Line 7 of"),
    ],
)
def test_error_identifies_invalid_cell(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, CSV_CONTENT + row)


@pytest.mark.parametrize(
    ("source", "columns", "message"),
    [
        (pd.DataFrame({"a": [1, None], "b": [1, 2], "n": [1, 1]}), ["a", "b"], "Row 2 of the frame .* no 'a'"),
        (pl.DataFrame({"a": [1, 2], "b": [1, 2], "n": [1, float("nan")]}, strict=False), ["a", "b"], "no 'n'"),
        (pl.DataFrame({"a": [1], "b": [["x", "y"]], "n": [1]}), ["a", "b"], "'b' of the frame contains lists"),
        (pl.DataFrame({"a": [1], "b": [1], "n": [0]}), ["a", "b"], "Every 'n'"),
        (pl.DataFrame({"a": [1], "b": [1], "n": [1]}), ["a", "A"], "given twice"),
        (pl.DataFrame({"a": [1], "b": [1], "n": [1]}), ["a", "c"], "no column 'c'; set columns to one of 'a', 'b'"),
        (pl.DataFrame({"a": [], "b": [], "n": []}), ["a", "b"], "no rows"),
        ([("x", "y", 1), ("x", 1)], ["a", "b"], "Row 2 of the list has 2 cells"),
    ],
)
def test_rejects_invalid_frame(source, columns, message):
    with pytest.raises(InputError, match=message):
        read_long_table(source, columns, "n")


def test_merges_canonically_equivalent_items():
    table = read_long_table([("ann", "Bj\u00f6rk"), ("ann", "Bjo\u0308rk"), ("ann.", "Monk")], ["user", "tag"])
    assert table.to_array().toarray().tolist() == [[2, 0], [0, 1]]
    assert "'ann' and 'ann.'" in table.warning_messages[0]
