import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from topicdice.cli import main

SAMPLES = Path(__file__).parents[1] / "samples"


def run_cli(command):
    return main(command.split())


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "reviews.csv", tmp_path)
    shutil.copy(SAMPLES / "format-1-index.topicdice", "index")
    Path("queries.jsonl").write_text('{"_id": "a", "text": "batteries"}\n{"_id": "b", "text": "courier"}\n')
    Path("qrels.tsv").write_text("query-id\tcorpus-id\tscore\na\t0007\t1\na\t0012\t1\na\t0015\t1\n")
    Path("new.csv").write_text("id,text\nn1,=the battery died\nn2,a zebra crossing\n")
    Path("others.txt").write_text("battery\n")


def test_index_supports_search_and_add(capsys):
    assert run_cli("index reviews.csv --out a/b") == 0
    assert run_cli("search a/b --top 3 battery charger") == 0
    assert sorted(line.split()[2] for line in capsys.readouterr().out.splitlines()) == ["0007", "0012", "0015", "id"]
    assert run_cli("search a/b --like 0007 --top 2 --json") == 0
    assert {hit["id"] for hit in json.loads(capsys.readouterr().out)} == {"0012", "0015"}

    assert run_cli("search a/b zebra") == 0
    captured = capsys.readouterr()
    assert not captured.out and "No word of the query is in the index" in captured.err
    assert run_cli("index new.csv --out a/b --add") == run_cli("search a/b zebra") == 0
    assert "n2  a zebra crossing" in capsys.readouterr().out


def test_simplified_query_matches_traditional_chinese_text(capsys):
    Path("zh.txt").write_text("電池很耐用，充電也快。\n快遞太慢，包裝破了。\n屏幕清晰，顏色漂亮。\n", "utf-8")
    assert run_cli("index zh.txt --out zh") == run_cli("search zh 快递的包装 --top 1") == 0
    assert "快遞太慢" in capsys.readouterr().out


def test_search_writes_and_evaluates_run_file(capsys):
    assert run_cli("search index --queries queries.jsonl --qrels qrels.tsv --run run.txt") == 0
    assert capsys.readouterr().out.split() == [
        "queries",
        "1",
        "MAP",
        "1.0000",
        "nDCG@10",
        "1.0000",
        "nine-point",
        "1.0000",
    ]
    lines = [line.split() for line in Path("run.txt").read_text().splitlines()]
    first_query_lines = [line for line in lines if line[0] == "a"]
    assert len(lines) == 2 * len(first_query_lines) == 20
    assert [int(line[3]) for line in first_query_lines] == list(range(1, 11))
    assert first_query_lines == sorted(first_query_lines, key=lambda line: -float(line[4]))
    assert run_cli("search index --queries queries.jsonl --top 3 --json") == 0
    assert list(json.loads(capsys.readouterr().out)["a"]) == [line[2] for line in first_query_lines[:3]]


def test_column_flags_apply_to_queries_and_examples(capsys):
    Path("queries.csv").write_text("key,short,long\nk,my battery charger,the courier came late\n")
    assert run_cli("search index --queries queries.csv --text short --id key --top 3 --json") == 0
    assert set(json.loads(capsys.readouterr().out)["k"]) == {"0007", "0012", "0015"}
    assert run_cli("search index --examples queries.csv --text short --top 3 --json") == 0
    assert {hit["id"] for hit in json.loads(capsys.readouterr().out)} == {"0007", "0012", "0015"}


@pytest.mark.parametrize("profile_options", ["--words battery", "--like 0007 --like 0012", "--examples examples.txt"])
def test_filter_retains_documents_at_or_above_threshold(profile_options):
    Path("examples.txt").write_text("My battery drains\nThe charger is broken\n")
    assert run_cli(f"filter index new.csv {profile_options} --threshold 0.05 --out filtered.csv") == 0
    with Path("filtered.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [(row["id"], row["start"]) for row in csv.DictReader(file)] == [("n1", "'=the battery died")]


def test_filter_writes_workbook():
    assert run_cli("filter index new.csv --words battery --threshold 0.05 --out filtered.xlsx") == 0
    _, *rows = openpyxl.load_workbook("filtered.xlsx").active.values
    assert [(id, start) for id, _, start in rows] == [("n1", "=the battery died")]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("index reviews.csv --out index", "--overwrite"),
        ("index reviews.csv --out reviews.csv --overwrite", "also the input"),
        ("index reviews.csv --out index --add", "already has"),
        ("index new.csv --out index --add --method bm25", "settings of the index"),
        ("index new.csv --out absent --add", "no file"),
        ("index new.csv --out x --topics 4,many", "expected an integer"),
        ("search index", "Give either"),
        ("search index fox --queries queries.jsonl", "Give either"),
        ("search index fox --run run.txt", "--queries"),
        ("search index fox --id 0007", "--like ID"),
        ("search index --like 99", "no document '99'"),
        ("search reviews.csv fox", "not a search index"),
        ("search index --queries queries.jsonl --run new.csv", "--overwrite"),
        ("search index --queries queries.jsonl --run index --overwrite", "also the input"),
        ("search index --queries others.txt --qrels qrels.tsv --run run.txt", "same query ids"),
        ("filter index new.csv --out x.csv", "pass --words, --like or --examples"),
        ("filter index new.csv --words fox --out index --overwrite", "also the input"),
        ("filter index new.csv --words fox --text absent --out x.csv", "no column"),
    ],
)
def test_invalid_input_prints_one_error_line_and_modifies_no_file(command, message, capsys):
    initial_files = {path: path.read_bytes() for path in Path().iterdir()}
    assert run_cli(command) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == initial_files


def test_a_search_imports_no_slow_library():
    script = "import sys, topicdice.cli; topicdice.cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "search", "index", "battery", "--examples", "new.csv"]
    output_tokens = subprocess.run(command, capture_output=True, check=True).stdout.split()
    assert b"0007" in output_tokens
    assert not {b"sklearn", b"polars", b"simplemma"} & set(output_tokens)
