import csv
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import topicdice as td
from topicdice.cli import build_parser, demo_corpus, main, options

SAMPLE = Path(__file__).parents[1] / "samples" / "reviews.csv"
COMMAND = [sys.executable, "-m", "topicdice"]


def run_cli(*arguments):
    return main(list(map(str, arguments)))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("fit")
    assert run_cli("fit", SAMPLE, "--out", output_directory, "--topics", 3) == 0
    return output_directory


def test_fit_prints_topics_and_writes_a_row_for_each_document(tmp_path, capsys):
    assert run_cli("fit", SAMPLE, "--out", tmp_path / "new" / "out") == 0
    captured = capsys.readouterr()
    assert len(captured.out.splitlines()) == 21
    assert "Read 10 documents from 'review': 1 empty." in captured.err
    output_directory = tmp_path / "new" / "out"
    expected_files = {"model.topicdice", "topics.csv", "documents.csv", "settings.json", "report.html"}
    assert {path.name for path in output_directory.iterdir()} == expected_files | {".topicdice-manifest.json"}

    documents, topics = read_rows(output_directory / "documents.csv"), read_rows(output_directory / "topics.csv")
    assert [row["id"] for row in documents] == [row["id"] for row in read_rows(SAMPLE)]
    assert (documents[4]["tokens"], documents[4]["topic"]) == ("0", "")
    assert [sum(float(row[f"topic_{topic_index}"]) for topic_index in range(20)) for row in documents] == pytest.approx(
        [1] * 10, abs=1e-6
    )
    assert [row["topic"] for row in topics] == list(map(str, range(20)))
    assert sum(float(row["share"]) for row in topics) == pytest.approx(1)


def test_transform_output_is_identical_to_documents_csv(model_directory, tmp_path, capsys):
    assert (
        run_cli("transform", model_directory / "model.topicdice", SAMPLE, "--out", tmp_path / "a.csv", "--threads", 1)
        == 0
    )
    assert (tmp_path / "a.csv").read_bytes() == (model_directory / "documents.csv").read_bytes()
    assert "0 unknown" in capsys.readouterr().err


def test_results_are_invariant_to_encoding_delimiter_and_title_row(model_directory, tmp_path):
    with (tmp_path / "Reviews.TXT").open("w", encoding="utf-16", newline="") as file:
        rows = [row.values() for row in read_rows(SAMPLE)]
        csv.writer(file, delimiter="\t").writerows(
            [["Spring", *[""] * 4], ["ID", "Date", "Stars", "Shop", "Review"], *rows]
        )
    assert run_cli("fit", tmp_path / "Reviews.TXT", "--out", tmp_path, "--topics", 3, "--threads", 1) == 0
    assert (tmp_path / "documents.csv").read_bytes() == (model_directory / "documents.csv").read_bytes()


def test_model_file_is_invariant_to_thread_count(model_directory, tmp_path):
    assert run_cli("fit", SAMPLE, "--out", tmp_path, "--topics", 3, "--threads", 3) == 0
    assert (tmp_path / "model.topicdice").read_bytes() == (model_directory / "model.topicdice").read_bytes()


@pytest.mark.parametrize("name", options.MODELS)
def test_every_model_fits_saves_and_transforms(tmp_path, name):
    assert run_cli("fit", SAMPLE, "--out", tmp_path, "--model", name) == 0
    assert run_cli("transform", tmp_path, SAMPLE, "--out", tmp_path / "again.csv") == 0
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "documents.csv").read_bytes()


def test_topics_command_matches_python_api_and_topics_csv(model_directory, capsys):
    assert run_cli("topics", model_directory, "--json", "--words", 20) == 0
    records = json.loads(capsys.readouterr().out)
    assert [record["words"] for record in records] == td.load(model_directory / "model.topicdice").top_words(20)
    assert [" ".join(record["words"]) for record in records] == [
        row["words"] for row in read_rows(model_directory / "topics.csv")
    ]


def test_fit_tokenizes_chinese_with_default_options(tmp_path):
    (tmp_path / "a.txt").write_bytes("我们用GPU训练主题模型。\n这个模型的训练太慢了！\n".encode("gbk"))
    assert run_cli("fit", tmp_path / "a.txt", "--out", tmp_path) == 0
    assert set(td.load(tmp_path / "model.topicdice").vocabulary_) == {"gpu", "训练", "主题", "模型", "慢"}


def test_flags_set_model_parameters_and_are_saved(tmp_path):
    (tmp_path / "stop").write_text("battery\n")
    (tmp_path / "terms").write_text("friendly courier\n")
    text_options = ["--stop-words", tmp_path / "stop", "--terms", tmp_path / "terms", "--no-merge-forms", "--split", 6]
    assert (
        run_cli("fit", SAMPLE, "--out", tmp_path, "--model", "PLSA", "--seed", 7, "--smoothing", 0.5, *text_options)
        == 0
    )
    model = td.load(tmp_path / "model.topicdice")
    assert (type(model.estimator), model.estimator.random_state, model.estimator.smoothing) == (td.PLSA, 7, 0.5)
    assert "friendly_courier" in model.vocabulary_ and "battery" not in model.vocabulary_
    assert len(read_rows(tmp_path / "passages.csv")) > len(read_rows(tmp_path / "documents.csv")) == 10
    assert run_cli("fit", SAMPLE, "--out", tmp_path, "--overwrite") == 0
    assert not (tmp_path / "passages.csv").exists()


def test_every_parameter_of_every_model_has_a_flag():
    settings = {*options._ESTIMATOR_FLAGS, *options._VECTORIZER_SETTINGS, "stop_words", "terms", "n_jobs"}
    settings |= {"verbose", "total_samples"}  # the progress bar replaces verbose; total_samples is for partial_fit
    for name in options.MODELS:
        model = options.build_model(build_parser().parse_args(["fit", "x", "--out", "y", "--model", name]))
        assert {*model.estimator.get_params(), *model.vectorizer.get_params()} <= settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit missing.csv --out out", "no file or directory 'missing.csv'"),
        ("fit a.csv --out out --text body", "no column 'body'"),
        ("fit a.csv --out out --topics 0", "integer of at least 1"),
        ("fit a.csv --out out --tol -1", "tol"),
        ("fit a.csv --out out --smoothing 1", "auto has no setting --smoothing"),
        ("fit a.csv --out out --stop-words missing.txt", "missing.txt"),
        ("fit a.csv --out a.csv", "is a file"),
        ("fit a.csv --out old", "--overwrite"),
        ("fit ragged.csv --out old --overwrite", "Line 3002"),
        ("fit old/documents.csv --out old --overwrite", "also the input"),
        ("fit a.csv", "--out"),
        ("topics a.csv", "not a topicdice model"),
        ("topics missing", "no model file"),
        ("transform truncated a.csv --out new.csv", "damaged"),
        ("transform old a.csv --out a.csv --overwrite", "also the input"),
        ("transform old a.csv --out ragged.csv", "--overwrite"),
        ("transform old a.csv --out new.pdf", "ends in .csv"),
        ("transform old ragged.csv --out deep/new.csv", "Line 3002"),
        ("demo --out old", "--overwrite"),
    ],
)
def test_invalid_input_prints_one_error_line_and_modifies_no_file(
    model_directory, tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()
    for path in model_directory.iterdir():
        Path("old", path.name).write_bytes(path.read_bytes())
    Path("truncated").write_bytes((model_directory / "model.topicdice").read_bytes()[:9000])
    Path("a.csv").write_text("id,review\n1,red fox\n")
    Path("ragged.csv").write_text("id,review\n" + "1,battery\n" * 3000 + "2,red,fox\n")

    def take_snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    initial_snapshot = take_snapshot()
    assert run_cli(*arguments.split()) == 2
    captured = capsys.readouterr()
    assert (captured.out, captured.err.count("\n")) == ("", 1)
    assert message in captured.err
    assert take_snapshot() == initial_snapshot


def test_demo_is_repeatable(tmp_path, monkeypatch, capsys):
    find_source_files = demo_corpus._find_source_files
    monkeypatch.setattr(demo_corpus, "_find_source_files", lambda directory: list(find_source_files(directory))[::15])
    monkeypatch.chdir(tmp_path)
    assert run_cli("demo") == 0
    first_output = capsys.readouterr().out
    assert run_cli("demo") == 0
    assert capsys.readouterr().out == first_output
    directory = tmp_path / "topicdice-demo"
    assert len(read_rows(directory / "documents.csv")) == len(read_rows(directory / "docstrings.csv")) > 50


def test_help_and_topics_skip_slow_imports_and_print_utf8(tmp_path):
    td.TopicModel(td.LDA(1)).fit(["电脑"]).save(tmp_path / "model")
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONIOENCODING": "ascii"}
    for arguments, expected in ((["fit", "--help"], "--stop-words"), (["topics", tmp_path / "model"], "电脑")):
        process = subprocess.run(
            [*COMMAND, *arguments], capture_output=True, encoding="utf-8", env=environment, check=True
        )
        assert expected in process.stdout
        assert not {"sklearn", "numba", "polars", "scipy"} & set(process.stderr.split())


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="requires os.openpty")
def test_fit_shows_progress_on_tty_and_writes_no_output_after_sigint(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "a.txt").write_text("\n".join(" ".join(f"w{n}x" for n in rng.integers(0, 500, 50)) for _ in range(500)))
    master_fd, slave_fd = os.openpty()
    arguments = ["fit", tmp_path / "a.txt", "--out", tmp_path / "out", "--tol", "0", "--max-iter", "10000000"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([*COMMAND, *arguments], stderr=slave_fd, env=environment) as process:
        try:
            terminal_output = b""
            while b"perplexity" not in terminal_output and process.poll() is None and len(terminal_output) < 10**6:
                terminal_output += os.read(master_fd, 4096) if select.select([master_fd], [], [], 1)[0] else b""
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            while select.select([master_fd], [], [], 0.1)[0]:
                terminal_output += os.read(master_fd, 4096)
        finally:
            process.kill()
            os.close(master_fd)
            os.close(slave_fd)
    assert b"Pass " in terminal_output and b"Stopped." in terminal_output and b"Traceback" not in terminal_output
    assert not (tmp_path / "out").exists()


def test_file_in_input_directory_is_not_overwritten(model_directory, tmp_path, capsys):
    (user_file := tmp_path / "documents.csv").write_bytes(SAMPLE.read_bytes())
    assert run_cli("transform", model_directory, tmp_path, "--out", user_file, "--overwrite") != 0
    assert run_cli("fit", tmp_path, "--out", tmp_path, "--overwrite") != 0
    assert capsys.readouterr().err.count("also the input") == 2
    assert user_file.read_bytes() == SAMPLE.read_bytes()


def test_refit_excludes_results_from_input_and_preserves_user_files(tmp_path):
    (tmp_path / "a.csv").write_bytes(SAMPLE.read_bytes())
    assert run_cli("fit", tmp_path, "--out", tmp_path / "out", "--topics", 3) == 0
    (user_file := tmp_path / "out" / "passages.csv").write_text("id,passage\n1,mine\n")
    assert run_cli("fit", tmp_path, "--out", tmp_path / "out", "--topics", 3, "--overwrite") == 0
    assert len(read_rows(tmp_path / "out" / "documents.csv")) == 10
    assert user_file.exists()
