import json

import polars as pl
import pytest

from topicdice.cli import main

TEXTS_BY_LABEL = {
    "sport": ["goal match team", "team coach goal", "match coach referee", "referee goal team"],
    "=money": ["bank loan rate", "rate money bank", "loan money debt", "debt bank rate"],
}
ORDERS_CSV = "Orders of May\n\nBuyer;Product;Qty\n007;茶;2\n007;milk;1\n7;茶;1\n7;milk;3\n7;=sugar;1\n8;saw;1\n8;茶;1\n"
CLASSIFY_COMMAND = "classify", "labeled.csv", "new.csv", "--label", "kind", "--out", "out/result.csv"
RECOMMEND_COMMAND = (
    "recommend",
    "orders.csv",
    "--user",
    "buyer",
    "--item",
    "product",
    "--count",
    "qty",
    "--out",
    "out/result.csv",
)


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{text};{label}\n" for label, texts in TEXTS_BY_LABEL.items() for text in texts)
    (tmp_path / "labeled.csv").write_text(f"Our sorted notes\n\nNote;Kind\n{rows}", "utf-8")
    (tmp_path / "new.csv").write_text("id,note\n001,the coach and the team\n002,a loan from the bank\n", "utf-8")
    (tmp_path / "orders.csv").write_text(ORDERS_CSV, "utf-8")


def read_output():
    return pl.read_csv("out/result.csv", infer_schema=False)


def test_classify_prints_its_accuracy_and_writes_a_row_for_each_text(capsys):
    assert main(CLASSIFY_COMMAND) == 0
    assert "Cross-validated accuracy: 100.0% on 8 labelled documents" in capsys.readouterr().out
    assert read_output().select("id", "label").rows() == [("001", "sport"), ("002", "'=money")]
    assert read_output()["confidence"].cast(float).is_between(0.5, 0.99).all()
    assert main([*CLASSIFY_COMMAND, "--json", "--overwrite"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1


def test_classify_writes_unlabeled_rows_to_workbook(tmp_path):
    rows = "".join(f"{text},{label}\n" for label, texts in TEXTS_BY_LABEL.items() for text in texts)
    (tmp_path / "partial.csv").write_text(f"text,label\n=loan from a bank,\n{rows}coach and team,\n")
    assert main(["classify", "partial.csv", "--out", "result.xlsx"]) == 0
    predictions = pl.read_excel("result.xlsx", engine="openpyxl")
    assert predictions.columns == ["text", "label", "confidence"] and predictions["confidence"].min() > 0.5
    assert predictions.drop("confidence").rows() == [("=loan from a bank", "=money"), ("coach and team", "sport")]


def test_recommend_preserves_ids_in_workbook_and_warns_about_users_with_every_item(tmp_path, capsys):
    (tmp_path / "orders.csv").write_text(ORDERS_CSV + "7;saw;1\n", "utf-8")
    assert main([*RECOMMEND_COMMAND[:-1], "result.xlsx", "--top", "1"]) == 0
    assert pl.read_excel("result.xlsx", engine="openpyxl").drop("score").rows()[0] == ("8", 1, "milk")
    assert pl.read_excel("result.xlsx", engine="openpyxl")["user"].to_list() == ["8", "007"]
    assert "1 user with every item" in capsys.readouterr().err


def test_classify_reads_labels_from_directory_names(tmp_path):
    for label, texts in TEXTS_BY_LABEL.items():
        (tmp_path / "labeled" / label.strip("=")).mkdir(parents=True)
        for index, text in enumerate(texts):
            (tmp_path / "labeled" / label.strip("=") / f"{index}.txt").write_text(text)
    assert main(["classify", "labeled", "--label", "folder", "new.csv", "--out", "out/result.csv"]) == 0
    assert read_output()["label"].to_list() == ["sport", "money"]


def test_recommend_writes_unseen_items_in_rank_order():
    assert main(RECOMMEND_COMMAND) == 0
    assert read_output().columns == ["user", "rank", "item", "score"]
    assert read_output().drop("score").rows()[:3] == [("7", "1", "saw"), ("8", "1", "milk"), ("8", "2", "'=sugar")]
    assert read_output().filter(user="007")["item"].to_list() == ["'=sugar", "saw"]


def test_recommend_supports_new_and_unknown_users(tmp_path, capsys):
    (tmp_path / "today.csv").write_text("product,buyer,qty\n茶,9,1\n=sugar,9,1\n", "utf-8")
    assert (
        main([*RECOMMEND_COMMAND, "--new", "today.csv", "--for", "9", "--for", "x", "--top", "1", "--model", "plsa"])
        == 0
    )
    assert read_output().select("user", "item").rows() == [("9", "milk"), ("x", "茶")]
    assert "No history for 1 user, such as 'x'" in capsys.readouterr().err


@pytest.mark.parametrize("command", [CLASSIFY_COMMAND, RECOMMEND_COMMAND], ids=lambda command: command[0])
def test_existing_output_and_input_are_not_overwritten(command, tmp_path, capsys):
    assert main([*command[:-3], "nothing", *command[-2:]]) == 2 and not (tmp_path / "out").exists()
    assert main(command) == 0 and main(command) == 2
    assert main([*command[:-1], command[1], "--overwrite"]) == 2
    errors = capsys.readouterr().err
    assert "no column 'nothing'" in errors and "already exists" in errors and "also the input" in errors
