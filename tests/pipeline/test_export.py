import datetime as dt
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import topicdice as td
from topicdice.cli import main
from topicdice.io.writers import workbook

SAMPLE = Path(__file__).parents[1] / "samples" / "reviews.csv"


@pytest.fixture
def model(text_factory):
    return td.TopicModel(td.LDA(3, random_state=0)).fit(text_factory("fruit", "tools", "birds"))


def read_columns(path, sheet="Documents"):
    worksheet = openpyxl.load_workbook(path)[sheet]
    assert {cell.data_type for row in worksheet.iter_rows() for cell in row} <= {"s", "n", "d", "b", "inlineStr"}
    assert not any(cell.hyperlink for row in worksheet.iter_rows() for cell in row)
    return {name: cells for name, *cells in worksheet.iter_cols(values_only=True)}


def test_workbook_contains_input_columns_and_dominant_topic(tmp_path):
    assert main(["fit", str(SAMPLE), "--out", str(tmp_path), "--topics", "3", "--excel"]) == 0
    assert main(["transform", str(tmp_path), str(SAMPLE), "--out", str(tmp_path / "new.XLSX")]) == 0
    assert (tmp_path / "new.XLSX").read_bytes() == (tmp_path / "results.xlsx").read_bytes()
    columns, table = read_columns(tmp_path / "results.xlsx"), pl.read_csv(tmp_path / "documents.csv")
    assert list(columns) == ["id", "date", "stars", "shop", "review", "topic", "topic_name", "topic_share"]
    assert (columns["id"][0], columns["id"][7]) == ("0007", "123456789012345678")
    assert (columns["date"][0], columns["stars"][0]) == (dt.datetime(2024, 1, 5), 5)
    assert columns["topic"] == table["topic"].to_list()
    assert columns["topic_share"][0] == pytest.approx(max(table.row(0)[3:]))
    topics = read_columns(tmp_path / "results.xlsx", "Topics")
    assert columns["topic_name"][0] == topics["name"][columns["topic"][0]]
    assert sum(topics["documents"]) == 9
    with pytest.warns(UserWarning, match="No known words in 1 of 10"):
        assert td.load(tmp_path).assign(tmp_path / "results.xlsx").ids == columns["id"]


def test_workbook_preserves_cell_values_and_contains_no_formula(model, tmp_path):
    ambiguous_cells = ["=1+1", "{=SUM(A1)}", "http://example.com", "<r><t>x</t></r>", "1e5", "TRUE", "-0", "2021-02-30"]
    cells = {"text": ["apple"] * 8, "=odd": ambiguous_cells, "topic": ["1.10", "2"] * 4, "order": [10**17 + 1] * 8}
    model.rename(["=A", "@B", "+C"]).write_transform(pd.DataFrame(cells), tmp_path / "a.xlsx")
    columns = read_columns(tmp_path / "a.xlsx")
    assert [cell.strip() for cell in columns["=odd"]] == ambiguous_cells
    assert (columns["order"][0], columns["topic"][0]) == (str(10**17 + 1), 1.1)
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["C2"].number_format == "0.00"
    assert columns["topic_name"][0] == model.topics_.names[columns["topic (2)"][0]]


def test_topics_with_same_name_are_summed_for_dominant_topic(model, topic_labeler, tmp_path):
    model.rename(["Nature" if planted_topic != "tools" else "DIY" for planted_topic in topic_labeler(model)])
    model.write_transform(["apple " * 4 + "eagle " * 3 + "drill " * 5], tmp_path / "a.xlsx")
    columns = read_columns(tmp_path / "a.xlsx")
    assert (columns["topic"], columns["topic_name"]) == ([topic_labeler(model).index("fruit")], ["Nature"])
    assert columns["topic_share"] == pytest.approx([7 / 12], abs=0.02)
    names = read_columns(tmp_path / "a.xlsx", "Names")
    assert (sorted(names["documents"]), max(names["share"])) == ([0, 1], pytest.approx(columns["topic_share"][0]))


def test_exceeding_worksheet_limits_warns_or_raises(model, tmp_path, monkeypatch):
    with pytest.warns(UserWarning, match="truncates 1 cell"):
        model.write_transform(["apple " * 6000], tmp_path / "long.xlsx")
    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    with pytest.raises(td.InputError, match="at most 2 rows"):
        model.write_transform(["apple"] * 3, tmp_path / "a.xlsx")
    with pytest.raises(td.InputError, match="all results but the workbook"):
        model.write(tmp_path / "fit", excel=True)
    assert [path.name for path in tmp_path.rglob("*.xlsx")] == ["long.xlsx"]
    assert td.load(tmp_path / "fit").topics_.names == model.topics_.names


def test_export_writes_word_probabilities_and_top_documents(model, text_factory, tmp_path, monkeypatch):
    monkeypatch.setattr("topicdice.io.readers.documents.BATCH_ROWS", 7)
    model.export(tmp_path / "from_python", top=4)
    model.save(tmp_path / "m")
    (tmp_path / "a.txt").write_text("\n".join(text_factory("fruit", "tools", "birds")))
    assert main(["export", str(tmp_path / "m"), str(tmp_path / "a.txt"), "--out", str(tmp_path), "--top", "4"]) == 0
    words, frex, top_documents = (
        pl.read_csv(tmp_path / f"{name}.csv") for name in ("topic_words", "frex", "top_documents")
    )
    assert_allclose(words.drop("word").to_numpy().T, model.components_, rtol=1e-7)
    assert frex["word"].to_list() == np.ravel(model.top_words(4, "frex")).tolist()
    expected = [(document.row + 1, document.text) for topic in range(3) for document in model.top_documents(topic, 4)]
    assert top_documents.select("row", "text").rows() == expected
    assert top_documents.equals(pl.read_csv(tmp_path / "from_python" / "top_documents.csv"))
