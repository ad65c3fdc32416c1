"""Parquet's logical types and partitions, and error cells and chart sheets in workbooks."""

import io
import uuid
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from topicdice.corpus.grouping import build_grouping

MAX_MICROSECONDS = (datetime.max - datetime(1970, 1, 1)) // timedelta(microseconds=1)
ARRAYS = {  # with the expected group label
    "offset": (pa.array([0], pa.timestamp("ns", "-05:30")), "1969-12-31"),
    "last day": (pa.array([MAX_MICROSECONDS], pa.timestamp("us", "Europe/Berlin")), "9999-12-31"),
    "infinity": (pa.array([2**63 - 1], pa.timestamp("us")), "9999-12-31"),
    "unknown zone": (pa.array([0], pa.timestamp("us", "Nowhere/City")), "1970-01-01"),
    "year zero": (pa.array([-800_000], pa.date32()), "0001-01-01"),
    "decimal": (pa.array([Decimal("1.5")], pa.decimal256(76, 38)), "1.5"),
    "half float": (pa.array([1.5]).cast(pa.float16()), "1.5"),
    "time": (pa.array([time(10, 30)], pa.time64("ns")), "10:30:00"),
    "duration": (pa.array([3600 * 10**9 + 1], pa.duration("ns")), "1:00:00"),
    "uuid": (pa.array([uuid.UUID(int=10).bytes], pa.uuid()), str(uuid.UUID(int=10))),
    "json": (pa.array(['{"a": 1}'], pa.json_()), '{"a": 1}'),
    "dictionary": (pa.array(["North"]).dictionary_encode(), "North"),
    "map": (pa.array([[("k", "v")]], pa.map_(pa.string(), pa.string())), "k v"),
    "list of times": (pa.array([[1]], pa.list_(pa.timestamp("ns"))), "1970-01-01"),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_parquet_logical_types_are_read(tmp_path, read_source, name):
    array, expected = ARRAYS[name]
    pq.write_table(pa.table({"text": ["late parcel"], "value": array}), path := tmp_path / "a.parquet")
    assert build_grouping("value", read_source(path).columns).labels[0] in (expected, expected[:7])


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [("M", date(2021, 5, 1)), ("Q", date(2021, 4, 1)), ("Y", date(2021, 1, 1)), ("D", date(2021, 5, 20)),
     ("W", date(2021, 5, 17)), ("Q-MAR", date(2021, 4, 1)), ("Y-JUN", date(2020, 7, 1)), ("h", date(2021, 5, 20))],
)  # fmt: skip
def test_pandas_periods_are_their_first_day(tmp_path, read_source, frequency, expected):
    frame = pd.DataFrame({"text": ["a", "b"], "period": pd.PeriodIndex(["2021-05-20", None], freq=frequency)})
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert build_grouping("period", read_source(path).columns).column.values == [expected, None]


def test_partition_directories_are_columns(tmp_path, read_source):
    table = pa.table({"text": ["a", "b"], "shop": ["São Paulo/2", None], "year": [2020, 2021]})
    pq.write_to_dataset(table, tmp_path / "data.parquet", partition_cols=["year", "shop"])
    (tmp_path / "data.parquet" / "_SUCCESS").touch()
    documents = read_source(tmp_path / "data.parquet")
    assert documents.columns == {"year": ["2020", "2021"], "shop": ["São Paulo/2", None]}
    assert not documents.warning_text


def test_chart_sheets_and_error_cells_are_ignored_silently(read_content, build_zip, capfd):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as workbook:
        chart = workbook.add_chart({"type": "bar"})
        chart.add_series({"values": "=Data!$B$2:$B$3"})
        workbook.add_chartsheet().set_chart(chart)
        sheet = workbook.add_worksheet("Data")
        sheet.write_column(0, 0, ["text", "late parcel", "dim screen"])
        sheet.write_column(0, 1, ["stars", 4])
        sheet.write_formula(2, 1, "=1/0", None, "#DIV/0!")
    with zipfile.ZipFile(buffer) as archive:
        members = {name: archive.read(name).replace(b"#DIV/0!", b"#SPILL!") for name in archive.namelist()}
    documents = read_content("a.xlsx", build_zip(members))
    assert (documents.texts, documents.columns) == (["late parcel", "dim screen"], {"stars": ["4", ""]})
    assert capfd.readouterr() == ("", "")
