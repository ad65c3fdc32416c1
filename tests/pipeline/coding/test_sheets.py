import csv
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import topicdice as td
from topicdice.cli import main
from topicdice.core.errors import InputError, InputWarning

SAMPLES = Path(__file__).parents[2] / "samples"
CODES = ["Delivery", "Price", "Battery", "Support"]
FORMULA_TEXT = '=HYPERLINK("late") late parcel'

pytestmark = pytest.mark.filterwarnings("ignore:No known words")


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch, reviews, model):
    monkeypatch.chdir(tmp_path)
    texts = ["late and overpriced", FORMULA_TEXT, "no comment", *reviews[:37]]
    rows = [{"id": f"{row:04}", "price": row, "shop": "NS"[row % 2], "text": text} for row, text in enumerate(texts)]
    write_csv("input.csv", rows)
    model.save("model.topicdice")


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, delimiter=",", encoding="utf-8"):
    with Path(path).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def write_sheet(model, path="first.csv", **keywords):
    """Return the rows of a new sheet in input order."""
    model.code_documents("input.csv", path, **keywords)
    return sorted(read_csv(path), key=lambda row: int(row["row"]))


def get_reviewed_codes(coding):
    return {
        int(row): sorted(coding.names[code] for code in np.flatnonzero(coding.matrix[row]))
        for row in np.flatnonzero(coding.reviewed)
    }


def apply_rows(model, rows, **keywords):
    write_csv("edited.csv", rows, **keywords)
    return get_reviewed_codes(model.code_documents("input.csv", corrections="edited.csv"))


def test_command_writes_equal_csv_and_workbook(capsys):
    model_bytes = Path("model.topicdice").read_bytes()
    for name in ("codes.csv", "codes.xlsx"):
        assert main(["code", "model.topicdice", "input.csv", "--out", name, "--by", "shop"]) == 0
    assert Path("model.topicdice").read_bytes() == model_bytes
    rows, mentions, book = read_csv("codes.csv"), read_csv("codes-mentions.csv"), openpyxl.load_workbook("codes.xlsx")
    header, *book_rows = book["Codes"].values
    assert list(header) == list(rows[0])
    assert header[:7] == ("row", "id", "price (input)", "shop", "text", "evidence", "reviewed")
    assert [list(map(str, row[6:12])) for row in book_rows] == [list(row.values())[6:12] for row in rows]
    uncertainties = [float(row["uncertainty"]) for row in rows]
    assert uncertainties == sorted(uncertainties, reverse=True)

    first_row = next(row for row in rows if row["id"] == "0000")
    assert [first_row[name] for name in [*CODES, "unclear"]] == list("11000")
    assert first_row["evidence"] == "Delivery: late | Price: overpriced"
    assert [row["text"] for row in rows if row["unclear"] == "1"] == ["no comment"]
    assert len(mentions) == 15
    for mention, book_mention in zip(mentions, list(book["Mentions"].values)[1:], strict=True):
        group_rows = [row for row in rows if mention["group"] in ("(all)", row["shop"])]
        assert int(mention["mentions"]) == sum(int(row[mention["code"]]) for row in group_rows) == book_mention[4]
        assert int(mention["documents"]) == len(group_rows)
    assert f"{sum(row['Price'] == '1' for row in rows)}   25.0%  Price" in capsys.readouterr().out


def test_user_text_stays_text(model):
    model.rename({model.topics_.names.index("Delivery"): "=1+1, late"})
    rows = write_sheet(model, by="shop")
    assert rows[1]["text"] == "'" + FORMULA_TEXT
    assert rows[1]["'=1+1, late"] == "1" and rows[1]["evidence"].startswith("'=")
    rows[2]["'=1+1, late"] = "1"
    assert apply_rows(model, rows) == {2: ["=1+1, late"]}
    model.code_documents("input.csv", "codes.xlsx")
    cells = [cell for sheet in openpyxl.load_workbook("codes.xlsx") for row in sheet.iter_rows() for cell in row]
    assert FORMULA_TEXT in {cell.value for cell in cells} and "f" not in {cell.data_type for cell in cells}


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_corrections_survive_resaving(model, delimiter, encoding):
    rows = write_sheet(model)
    rows[0] |= {"Price": "", "Battery": "TRUE"}
    rows[1] |= {"unclear": "x"}
    rows[2] |= {"Support": " Yes "}
    rows[3] |= {"reviewed": "1,0"}
    rows[4] |= {"Price": "WAHR", "Battery": "FALSCH"}  # equal to the written values
    rows = [{name.upper(): cell for name, cell in (row | {"id": int(row["id"])}).items()} for row in rows[9::-1]]
    expected = {0: ["Battery", "Delivery"], 1: [], 2: ["Support"], 3: ["Delivery"]}
    assert apply_rows(model, rows, delimiter=delimiter, encoding=encoding) == expected


def test_workbook_corrections_survive_further_rounds(model):
    model.code_documents("input.csv", "round0.xlsx")
    for index in range(3):
        book = openpyxl.load_workbook(f"round{index}.xlsx")
        header, *rows = book["Codes"].iter_rows()
        columns = {cell.value: cell.column - 1 for cell in header}
        [row] = (row for row in rows if row[0].value == 4 + index)
        row[columns["Support"]].value, row[columns["id"]].value = True, 3 + index
        book.save("edited.xlsx")
        coding = model.code_documents("input.csv", f"round{index + 1}.xlsx", corrections="edited.xlsx")
    expected = {3: ["Delivery", "Support"], 4: ["Price", "Support"], 5: ["Battery", "Support"]}
    assert get_reviewed_codes(coding) == expected
    assert get_reviewed_codes(model.code_documents("input.csv", corrections="round3.xlsx")) == expected
    assert coding.review_order[-3:].tolist() == [3, 4, 5]


def test_deleted_reviewed_rows_are_reported_and_restored_from_earlier_sheet(model):
    rows = write_sheet(model, corrections={"0003": "Price"})
    rows[4]["unclear"] = "1"
    with pytest.warns(InputWarning, match="written with 1 reviewed row and now has 0"):
        assert apply_rows(model, rows[4:]) == {4: []}
        coding = model.code_documents("input.csv", corrections=["first.csv", "edited.csv"])
    assert get_reviewed_codes(coding) == {3: ["Price"], 4: []}


def test_corrections_follow_texts_to_another_input(model):
    rows = write_sheet(model)
    rows[0]["Price"], rows[2]["Battery"] = "0", "1"
    write_csv("edited.csv", rows)
    with pytest.warns(InputWarning, match="lacks 1 reviewed row .* texts of 1 still"):
        coding = model.code_documents(["rude staff", "No comment!", "late and overpriced"], corrections="edited.csv")
    assert get_reviewed_codes(coding) == {2: ["Delivery"]}
    assert coding.evidence[1] == {coding.names.index("Battery"): "No comment!"}
    assert coding.matrix.shape == (3, 4)


def test_model_with_supplied_vectors_uses_corrections_from_another_input(reviews):
    vectors = np.eye(4)[np.arange(240) % 4] + np.random.default_rng(0).normal(0, 0.1, (240, 4))
    model = td.TopicModel(td.GraphMixture(4, random_state=0), embeddings=vectors).fit(reviews)
    model.code_documents(path="first.csv", corrections={1: []})
    with pytest.warns(InputWarning, match="lacks 1 reviewed row"):
        coding = model.code_documents(["qwerty"], corrections="first.csv", embeddings=vectors[1:2])
    assert coding.matrix[0].tolist() == (np.arange(4) == model.doc_topic_[1].argmax()).tolist()


def test_corrections_survive_renamed_topics_and_columns(model):
    rows = write_sheet(model)
    rows[0]["Battery"] = "1"
    model.rename({model.topics_.names.index("Delivery"): "Shipping"})
    expected = {0: ["Battery", "Price", "Shipping"]}
    assert apply_rows(model, rows) == expected
    headers = {"Delivery": "Shipping", "Price": "??"}
    assert (
        apply_rows(model, [{headers.get(name, name): cell for name, cell in row.items()} for row in rows]) == expected
    )
    assert (
        apply_rows(model, [{name: cell for name, cell in row.items() if name != "Price"} for row in rows]) == expected
    )


def test_added_column_becomes_code(model):
    rows = [row | {"Refunds": "x" * (row["row"] == "3"), "notes": "ask Ann"} for row in write_sheet(model)]
    with pytest.warns(InputWarning, match="adds codes|not copied: 'notes'") as warnings:
        assert apply_rows(model, rows) == {2: ["Refunds"]}
        rows = write_sheet(model, "second.csv", corrections="edited.csv")
        assert apply_rows(model, rows) == {2: ["Refunds"]}
    assert len({str(warning.message) for warning in warnings if "edited.csv" in str(warning.message)}) == 2


def test_overwrite_never_discards_corrections(model):
    write_sheet(model)
    rows = write_sheet(model, overwrite=True)
    rows[0]["Battery"] = "1"
    for path in ("first.csv", "edited.csv"):
        write_csv(path, rows)
    for corrections in (None, {"0000": "Support"}):
        with pytest.raises(InputError, match="1 reviewed row that replacing it would lose"):
            write_sheet(model, overwrite=True, corrections=corrections)
    with pytest.raises(InputError, match="also the input"):
        write_sheet(model, overwrite=True, corrections="first.csv")
    assert read_csv("first.csv") == rows
    assert write_sheet(model, overwrite=True, corrections="edited.csv")[0]["reviewed"] == "1"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Price": "maybe"}, "'maybe' in the column 'Price', where row is 1; use 1 or 0"),
        ({"coding_key": "td2_0"}, "invalid coding_key 'td2_0'"),
        ({"row": "7"}, "only some columns were sorted"),
    ],
)
def test_invalid_cell_is_reported(model, changes, message):
    first_row, *rows = write_sheet(model)
    with pytest.raises(InputError, match=message):
        apply_rows(model, [first_row | changes, *rows])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("other.topicdice input.csv --corrections first.csv", "first.csv was coded with another model"),
        ("model.topicdice input.csv --corrections input.csv", "input.csv has no column coding_key"),
        ("model.topicdice first.csv", "pass the original input, and the sheet as --corrections"),
        ("model.topicdice input.csv --by region", "no column 'region'"),
    ],
)
def test_command_reports_one_error(model, reviews, capsys, arguments, message):
    write_sheet(model)
    td.TopicModel(td.LDA(3, random_state=0)).fit(reviews).save("other.topicdice")
    assert main(["code", *arguments.split(), "--out", "second.csv"]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not Path("second.csv").exists()


def test_stored_sheet_opens():
    coding = td.load(SAMPLES / "format-1.topicdice").code_documents(
        SAMPLES / "reviews.csv", corrections=SAMPLES / "coded-sheet-1.csv"
    )
    battery, courier = "battery, charger, lasts", "courier, parcel, delivery"
    assert get_reviewed_codes(coding) == {1: [courier], 8: [battery, courier], 9: []}
