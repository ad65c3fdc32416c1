import csv

import pytest

from topicdice.cli import main


def run_command(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def table(rows, tmp_path):
    with (tmp_path / "talk.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return tmp_path / "talk.csv"


def test_report_command_matches_fit_report(table, tmp_path, page_parser, capsys):
    output_directory, page = tmp_path / "out", tmp_path / "page.html"
    assert run_command("fit", table, "--out", output_directory, "--topics", 3, "--by", "year") == 0
    assert run_command("report", output_directory, table, "--out", page, "--by", "YEAR") == 0
    assert page_parser(page.read_text("utf-8")) == page_parser((output_directory / "report.html").read_text("utf-8"))
    assert "<title>3 topics in talk</title>" in page.read_text("utf-8")

    arguments = "report", output_directory, table, "--out", page, "--no-excerpts", "--language", "zh"
    assert run_command(*arguments) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run_command(*arguments, "--overwrite") == 0
    assert "本页不含文档摘录" in page.read_text("utf-8")


def test_fit_from_settings_preserves_no_excerpts(table, tmp_path):
    assert (
        run_command("fit", table, "--out", tmp_path / "one", "--topics", 3, "--no-excerpts", "--report-language", "zh")
        == 0
    )
    assert run_command("fit", "--settings", tmp_path / "one", "--out", tmp_path / "two") == 0
    first_page, second_page = ((tmp_path / name / "report.html").read_text("utf-8") for name in ("one", "two"))
    assert first_page == second_page and "本页不含文档摘录" in first_page and "lemon and" not in first_page


@pytest.mark.parametrize("output_directory", [".", "results"])
def test_report_in_input_directory_is_not_read_as_input(rows, tmp_path, output_directory, capsys):
    for row in rows[:20]:
        (tmp_path / f"{row['id']}.txt").write_text(row["text"])
    for _ in range(2):
        assert run_command("fit", tmp_path, "--out", tmp_path / output_directory, "--topics", 2, "--overwrite") == 0
        assert "Read 20 documents" in capsys.readouterr().err
