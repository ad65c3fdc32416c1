import csv

import pytest

import topicdice as td
from topicdice.cli import main

ROWS = [(user, str(artist)) for user in ("ann", "bo") for artist in (1, 2)] + [("cy", "3"), ("cy", "4"), ("di", "4")]


def fit_table(lookup):
    return td.TableModel(td.TensorPLSA(2, random_state=0)).fit(ROWS, ["user", "artist"], lookup=lookup)


def test_names_appear_in_terminal_tables_page_and_saved_model(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plays.csv").write_text("\n".join(["user,artist", *map(",".join, ROWS)]))
    (tmp_path / "artists.csv").write_text("country;Name;artistID\nUS;<b>Monk;1\nUS;=Evans;2\nSE;Opeth;3\n")
    (tmp_path / "users.csv").write_text("id,label\nann,Twin\nbo,Twin\ncy,C\ndi,D\n")
    lookups = ["--lookup", "artists.csv", "--lookup", "User=users.csv"]
    assert main(["cooccur", "plays.csv", "--columns", "user", "artist", "--topics", "2", "--out", "out", *lookups]) == 0
    output = capsys.readouterr()
    assert "Opeth" in output.out and "Twin (ann)" in output.out and "no name for 1 item of 'artist'" in output.err
    assert "&lt;b&gt;Monk" in (tmp_path / "out" / "report.html").read_text("utf-8")
    for name in ("items.csv", "components.csv"):
        with (tmp_path / "out" / name).open(encoding="utf-8-sig") as file:
            names = {row["item"]: row["name"] for row in csv.DictReader(file) if row["column"] == "artist"}
        assert names == {"1": "<b>Monk", "2": "'=Evans", "3": "Opeth", "4": "4"}
    assert main(["topics", "out"]) == 0 and capsys.readouterr().out == output.out


def test_accepts_dictionary_and_file_without_header(tmp_path):
    names = {1: "Monk", 2: "Evans", 3: "Opeth", 4: "Slayer"}
    (tmp_path / "names.csv").write_text("".join(f"{item},{name}\n" for item, name in names.items()))
    for source in (names, tmp_path / "names.csv"):
        assert fit_table({"artist": source}).memberships("artist")["name"].to_list() == list(names.values())


@pytest.mark.parametrize(
    ("column", "content", "message"),
    [
        (None, "key,name\n1,Monk\n", "has no column called"),
        ("tag", "id,name\n1,Monk\n", "has no column 'tag'"),
        ("artist", "id,name\n9,Monk\n", "names no item of 'artist'"),
        ("artist", "id,name\n1,Monk\n1,Evans\n", "both 'Monk' and 'Evans'"),
        ("artist", "id\n1\n2\n", "a column of ids and a column of names"),
    ],
)
def test_rejects_invalid_lookup(tmp_path, column, content, message):
    (path := tmp_path / "names.csv").write_text(content)
    with pytest.raises(td.InputError, match=message):
        fit_table([(column, path)])
