import csv
import json
import shutil
from pathlib import Path

import pytest

import topicdice as td
from topicdice.cli import main

SAMPLES = Path(__file__).parents[1] / "samples"


def run_command(command):
    return main(command.split())


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.fixture(scope="module")
def project_template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    themes = "apple banana cherry mango", "hammer chisel drill ladder", "eagle heron raven stork", "violin cello flute"
    lines = [
        f"{'ab'[row % 3 > 0]},{' '.join(words[row % 3 :] * 2 + words[: row % 5])} reuters"
        for row in range(120)
        for words in [themes[row % 4].split()]
    ]
    (directory / "texts.csv").write_text("\n".join(["shop,text", *lines]))
    (directory / "other.csv").write_text("\n".join(["text", *(line[2:] for line in lines[:80])]))
    options = ["--topics", "4", "--model", "lda", "--by", "shop", "--weight", "tokens", "--no-excerpts"]
    assert main(["fit", str(directory / "texts.csv"), "--out", str(directory / "fit"), *options]) == 0
    return directory


@pytest.fixture(autouse=True)
def project(project_template, tmp_path, monkeypatch):
    shutil.copytree(project_template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_an_edit_writes_a_result_directory_that_transform_reproduces():
    original_files = read_files("fit")
    assert run_command("edit fit texts.csv --out edited --merge 0,2 --drop 1 --split-topic 3 --rename 2=Joined") == 0
    assert read_files("fit") == original_files
    assert read_files("edited").keys() == {*original_files, "changes.csv"}
    assert [(row["old_topic"], row["new_topic"], row["status"]) for row in read_rows("edited/changes.csv")] == [
        ("0", "0", "merged"),
        ("1", "", "dropped"),
        ("2", "0", "merged"),
        ("3", "1", "split"),
        ("3", "2", "split"),
    ]
    assert read_rows("edited/topics.csv")[0]["name"] == "Joined"
    assert run_command("transform edited texts.csv --out again.csv") == 0
    assert Path("again.csv").read_bytes() == Path("edited/documents.csv").read_bytes()


def test_settings_replay_a_chain_of_edits_without_the_intermediate_models():
    assert run_command("edit fit texts.csv --out first --merge 0,1 --remove-word Reuters") == 0
    td.load("first").rename({2: "Named"}).save("first/model.topicdice")
    assert run_command("edit first texts.csv --out second --split-topic 0 --drop 1") == 0
    shutil.rmtree("fit")
    shutil.rmtree("first")
    assert run_command("fit --settings second --out again") == 0
    assert read_files("again") == read_files("second")
    page = Path("again/report.html").read_text("utf-8")
    assert "with K = 4" in page and "removed the word “reuters”. Then we split topic 0 (" in page
    assert "编辑后的模型有 3 个主题" in td.load("again").report(
        data=["apple mango eagle cello drill"] * 2, language="zh"
    )


def test_an_edit_on_other_documents_is_replayed_from_the_model_file(capsys):
    assert run_command("edit fit other.csv --out edited --merge 0,1") == 0
    assert "fitted with --by 'shop'" in capsys.readouterr().err.replace("with by", "with --by")
    assert run_command("fit --settings edited --out again") == 0
    assert read_files("again") == read_files("edited")
    shutil.rmtree("fit")
    assert run_command("fit --settings edited --out third") == 2
    assert "model.topicdice is missing or has changed" in capsys.readouterr().err


def test_edits_are_not_replayed_on_other_topics(capsys):
    assert run_command("edit fit texts.csv --out edited --drop 3") == 0
    assert run_command("fit --settings edited --topics 3 --out again") == 2
    assert "Edit 1 was made when topic 3 was" in capsys.readouterr().err and not Path("again").exists()


def test_a_refresh_remembers_the_options_of_the_fit():
    assert run_command("edit fit texts.csv --out edited --merge 0,1") == 0
    assert run_command("fit texts.csv --from edited/model.topicdice --out refreshed") == 0
    settings = json.loads(Path("refreshed/settings.json").read_text())
    assert (settings["by"], settings["output"]["weight"], settings["output"]["excerpts"]) == (["shop"], "tokens", False)
    assert Path("refreshed/by_shop.csv").exists() and "edits" not in settings
    assert run_command("fit other.csv --from refreshed --weight documents --out last") == 0
    assert td.load("last").fit_options_ == {"excerpts": False}


def test_the_printed_suggestions_are_options_of_the_command(capsys):
    assert run_command("edit fit texts.csv --suggest --json") == 0
    (suggestion,) = json.loads(capsys.readouterr().out)
    assert suggestion["word"] == "reuters" and suggestion["evidence"]["document_share"] == 1
    assert run_command(f"edit fit texts.csv --out edited {suggestion['option']}") == 0
    assert run_command("edit edited texts.csv --suggest") == 0
    assert "No merge, split or word removal is suggested." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out new", "pass --merge, --split-topic, --drop, --remove-word or --rename"),
        ("--drop 1", "required: --out"),
        ("--out new --merge 0-2", "topic numbers such as 2,5"),
        ("--out new --rename Fruit", "such as 4=Delivery"),
        ("--out new --rename 1=A --rename 1=B", "named both 'A' and 'B'"),
        ("--out new --split-topic 1 --split-topic 1:3", "both 2 and 3"),
        ("--out new --drop 0,1,2 --drop 3", "last topic"),
        ("--out new --suggest", "--suggest only prints"),
        ("--out fit --overwrite --drop 1", "also the input"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(options, message, capsys):
    original_files = read_files("fit")
    assert run_command(f"edit fit texts.csv {options}") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not Path("new").exists() and read_files("fit") == original_files
