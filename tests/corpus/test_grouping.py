from datetime import date, datetime

import polars as pl
import pytest

import topicdice as td
from topicdice.corpus.grouping import build_grouping
from topicdice.io.readers.columns import parse_column
from topicdice.io.readers.documents import DocumentReader, ReadOptions

DAYS = [date(2021, 3, 5), date(2021, 11, 25)]


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT23:30:00.5+02:00",
        "%Y-%m-%d 00:00:00",
        "%Y-%m-%d 10:00:00+00",
        "%Y-%m-%d 10:00 EST",
        "%Y年%m月%d日10:30",
        "%y年%m月%d日 星期五 10时30分",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d/%m/%Y",
        "%m/%d/%Y 3:15 PM",
        "%d.%m.%Y",
        "%d-%b-%Y 15:01:01.79",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a, %d %b %Y 10:00:00 +0000",
        "%a %b %d 10:00:00 +0000 %Y",
    ],
)
def test_parses_common_date_formats(date_format):
    assert parse_column("d", [*(day.strftime(date_format) for day in DAYS), "", "N/A"]) == ("date", [*DAYS, None, None])


def test_parses_date_objects_chinese_dates_and_months():
    assert parse_column("d", [datetime(2021, 3, 5, 8), "２０２１年11月25日"]).values == DAYS
    assert (
        parse_column("d", ["2021-03", "2021年3月", "March 2021", "03/2021", "Mar-21"]).values == [date(2021, 3, 1)] * 5
    )


def test_ambiguous_date_order_requires_hint():
    columns = {"When": ["01/02/2021", "03/04/2021"]}
    with pytest.raises(td.InputError, match=r"01/02/2021.*When:dmy or When:mdy"):
        build_grouping("when", columns)
    assert build_grouping("when:mdy:month", columns).labels == ["2021-01", "2021-03"]


@pytest.mark.parametrize(
    "cells",
    [
        [4.5, 1234.0],
        ["4.5", "1,234"],
        ["4,5", "1.234"],
        ["4,5", "1 234"],
        [" +4.50", "1.234e3"],
        ["４.５", "1234"],
        ["$4.50", "$1,234"],
    ],
)
def test_parses_common_number_formats(cells):
    assert parse_column("n", cells) == ("number", [4.5, 1234])


def test_merges_labels_case_insensitively_and_preserves_codes():
    grouping = build_grouping("shop", {"Shop": ["north. ", "North", None, "North", "May"]})
    assert (grouping.labels, grouping.group_indices.tolist()) == (["May", "North", "(missing)"], [1, 1, 2, 1, 0])
    assert build_grouping("c", {"c": ["0007", "0012"]}).labels == ["0007", "0012"]
    assert build_grouping("c", {"c": ["NA", "EU"]}).labels == ["EU", "NA"]


@pytest.mark.parametrize(
    ("column_spec", "cells", "labels"),
    [
        ("x", [10, 2, 1], ["1", "2", "10"]),
        ("x", list(range(100)), [f"{n} to {n + 9}" for n in range(0, 100, 10)]),
        ("x:0.5", [0.2, 1.5], ["0 to under 0.5", "1.5 to under 2"]),
        ("x:decade", [1987, 1991], ["1980 to 1989", "1990 to 1999"]),
        ("x", ["2021-03-05", "2021-03-09"], ["2021-03-05", "2021-03-09"]),
        ("x", ["2021-03-05", "2021-05-09"], ["2021-03-01", "2021-05-03"]),
        ("x", ["2021-03-05", "2022-05-09"], ["2021-03", "2022-05"]),
        ("x", ["2001-03-05", "2022-05-09"], ["2001", "2022"]),
        ("x", ["2021.1", "2021.10"], ["2021-01", "2021-10"]),
        ("x:month", [202103, 44300, 1620000000], ["2021-03", "2021-04", "2021-05"]),
        ("x", [f"{n:02}" for n in range(9, 30)], [f"{n:02}" for n in range(9, 30)]),
        ("x:Quarter", ["2021-03-31", "2021-04-01"], ["2021-Q1", "2021-Q2"]),
    ],
)
def test_bins_numbers_and_dates(column_spec, cells, labels):
    assert build_grouping(column_spec, {"x": cells}).labels == labels


@pytest.mark.parametrize(
    ("column_spec", "cells", "message"),
    [
        ("y", [1], "no column 'y'"),
        ("x", ["", None], "is empty"),
        ("x", [*range(20), "five"], "'five'.*document 21.*x:text"),
        ("x:month", ["a"], "contains labels"),
        ("x:month", [1], "width"),
        ("x:5", ["2021-03-05"], "one of day"),
        ("x", [f"a{n}" for n in range(6000)], "limit"),
    ],
)
def test_rejects_invalid_column_specs(column_spec, cells, message):
    with pytest.raises(td.InputError, match=message):
        build_grouping(column_spec, {"x": cells})


def test_ambiguous_decimal_mark_requires_hint():
    columns = {"likes": ["12", "1.234", "850"]}
    with pytest.raises(td.InputError, match=r"1\.234.*likes:point or likes:comma"):
        build_grouping("likes", columns)
    assert build_grouping("likes:point", columns).labels == ["1.234", "12", "850"]
    assert build_grouping("likes:comma:1000", columns).labels == ["0 to 999", "1000 to 1999"]
    assert build_grouping("size", {"size": ["small", "1.234"]}).labels == ["1.234", "small"]


@pytest.mark.parametrize("writer", ["write_excel", "write_ndjson", "write_parquet"])
def test_typed_numbers_need_no_decimal_hint(writer, tmp_path):
    path = tmp_path / f"a.{writer.removeprefix('write_').replace('excel', 'xlsx')}"
    getattr(pl.DataFrame({"text": ["red fox", "grey owl"], "score": [1.234, 12.0]}), writer)(path)
    assert build_grouping("score", DocumentReader(path, ReadOptions()).read().columns).column.values == [1.234, 12]


@pytest.mark.parametrize(
    "cells",
    [
        ["5. März 2021", "25. November 2021 um 14:30"],
        ["5 mars 2021", "25 nov. 2021"],
        ["5 de marzo de 2021", "25 de noviembre de 2021"],
        ["5 марта 2021 г.", "25 ноября 2021 г."],
        ["2021 Mar 5", "November 25th, 2021"],
        ["05-Mrz-21", "25-Nov-21"],
        ["March 5, 2021 at 3:00 p.m.", "Nov 25, 2021 3pm"],
        ["5 mars 2021 à 14h30", "25 listopada 2021"],
        ["5 March 2021 at 10:15 PM", "Thursday, November 25, 2021"],
    ],
)
def test_parses_localized_month_names(cells):
    assert parse_column("d", cells) == ("date", DAYS)


def test_prices_near_2000_are_not_parsed_as_months():
    assert parse_column("price", ["1999.5", "2000.5", "2010.2"]) == ("number", [1999.5, 2000.5, 2010.2])
    assert parse_column("price", ["1999.05", "2000.10"], decimal_mark="point") == ("number", [1999.05, 2000.1])
    assert parse_column("month", [2021.2, 2021.3, 2021.4, 2021.11]).kind == "date"


def test_maps_two_digit_years_to_1950_through_2049():
    assert [day.year for day in parse_column("d", ["5-Mar-50", "5-Mar-49"]).values] == [1950, 2049]


@pytest.mark.parametrize(
    "cells", [["Office 2019", "Windows 2000"], ["Q1 2021", "Q2 2021"], ["May 5", "June 12"], ["set-11", "set-12"]]
)
def test_labels_with_numbers_are_not_parsed_as_dates(cells):
    assert parse_column("d", cells) == ("label", cells)


def test_converts_serial_dates_in_columns_with_date_names():
    for name in ("Date", "order_date", "reviewDate", "评论日期"):
        assert build_grouping(name, {name: ["44260", "44525", "#REF!"]}).column.values == [*DAYS, None]
    assert build_grouping("candidate", {"candidate": ["44260", "44525"]}).labels == ["44260", "44525"]
