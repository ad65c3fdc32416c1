import csv
import json
import re
import subprocess
import sys

import pytest

from topicdice.cli import main

BASKETS = [["=1+1", "<b>tea</b>", "milk"], ["0007", "7", "螺丝"]]
ROWS = [
    f"s{shopper},{product},{2020 + 2 * (shopper % 2) + visit},{3 - rank}\n"
    for shopper in range(6)
    for rank, product in enumerate(BASKETS[shopper % 2])
    for visit in range(2)
]


@pytest.fixture
def cooccur_runner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_cooccur(*extra_arguments, rows=ROWS, header="shopper,product,year,units\n"):
        (tmp_path / "sales.csv").write_text(header + "".join(rows), "utf-8")
        columns = header.strip().split(",")
        options = "--columns", *columns[:-1], "--count", columns[-1], "--topics", "2", "--out", "out"
        return main(["cooccur", "sales.csv", *options, *extra_arguments])

    return run_cooccur


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_item_names_appear_in_stdout_tables_and_report(cooccur_runner, tmp_path, capsys):
    assert cooccur_runner("--inverse-temperature", "1", "--smoothing", "0") == 0
    stdout = capsys.readouterr().out
    assert (
        "product: 0007, 7, 螺丝\n" in stdout
        and "product: =1+1, <b>tea</b>, milk\n" in stdout
        and stdout.count("50.0%") == 2
    )

    top_rows = [
        row for row in read_rows(tmp_path / "out/components.csv") if (row["column"], row["rank"]) == ("product", "1")
    ]
    component_by_item = {row["item"]: row["component"] for row in top_rows}
    assert component_by_item.keys() == {"0007", "'=1+1"}
    assert [float(row["probability"]) for row in top_rows] == pytest.approx([0.5, 0.5])
    items = {row["item"]: row for row in read_rows(tmp_path / "out/items.csv")}
    assert len(items) == 16 and (items["s1"]["count"], items["s1"]["component"]) == ("12", component_by_item["0007"])
    assert float(items["s1"][f"component_{component_by_item['0007']}"]) == pytest.approx(1)

    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert 'lang="en"' in page and "&lt;b&gt;tea" in page and "<b>tea" not in page and "螺丝" in page
    assert not re.search("https?:|<script", page)
    assert sorted(re.findall('d="M0 100(.*)V100Z"', page)) == [
        "V0.0h1V0.0h1V100.0h1V100.0h1",
        "V100.0h1V100.0h1V0.0h1V0.0h1",
    ]


def test_report_language_is_chinese_for_chinese_table(cooccur_runner, tmp_path):
    assert cooccur_runner(header="顾客,商品,数量\n", rows=["u1,绿茶,2\n", "u1,红茶,1\n", "u2,绿茶,1\n"]) == 0
    assert "成分 1" in (tmp_path / "out/report.html").read_text("utf-8")


def test_results_require_overwrite_flag_and_are_invariant_to_thread_count(cooccur_runner, tmp_path, capsys):
    assert cooccur_runner("--threads", "1") == 0
    initial_files = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert cooccur_runner("--seed", "1") == 2 and "--overwrite" in capsys.readouterr().err
    assert cooccur_runner("--threads", "3", "--overwrite") == 0
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == initial_files


@pytest.mark.parametrize(
    ("extra_arguments", "row", "message"),
    [
        ((), "s1,milk,2020,-2\n", "Line 38 of sales.csv .*negative 'units'"),
        ((), "s1,,2020,2\n", "Line 38 of sales.csv .*no 'product'"),
        (("--columns", "shop"), "", "no column 'shop'"),
        (("--smoothing", "-1"), "", "smoothing must be"),
    ],
)
def test_invalid_input_prints_one_error_line_and_writes_no_output(
    cooccur_runner, tmp_path, capsys, extra_arguments, row, message
):
    assert cooccur_runner(*extra_arguments, rows=[*ROWS, row]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line) and not (tmp_path / "out").exists()


def test_topics_prints_table_components_without_importing_numba(cooccur_runner):
    assert cooccur_runner() == 0
    code = (
        "import sys; from topicdice.cli import main; main(['topics', 'out', '--json', '--words', '1']);"
        "assert not {'numba', 'sklearn', 'polars'} & sys.modules.keys()"
    )
    records = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert {item for record in records for item in record["items"]["product"]} == {"0007", "=1+1"}
    assert main(["topics", "out", "--names", "sales.csv"]) == 2
