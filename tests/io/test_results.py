import csv
from pathlib import Path

import numpy as np
import pytest

from topicdice.core.doc_topics import DocTopics
from topicdice.core.errors import InputError
from topicdice.core.topics import Topics
from topicdice.io.writers.csv_files import list_proportion_columns, open_csv, write_doc_topics, write_records
from topicdice.io.writers.outputs import write_directory, write_files


def read_rows(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_escapes_only_ids_that_are_formulas(tmp_path):
    literal_ids = ["0007", "-5", "a,b", 'say "hi"', "two\nlines", "评论", "a;=1"]
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1"]
    row_count = len(literal_ids + formulas)
    with open_csv(tmp_path / "a.csv", list_proportion_columns(2)) as file:
        write_doc_topics(
            file,
            DocTopics(
                literal_ids + formulas, np.arange(row_count), np.zeros(row_count), np.tile([0.25, 0.75], (row_count, 1))
            ),
        )
    header, *rows = read_rows(tmp_path / "a.csv")
    assert header == ["id", "tokens", "topic", "topic_0", "topic_1"]
    assert [row[0] for row in rows] == literal_ids + ["'" + text for text in formulas]
    assert [row[1:] for row in rows[:2]] == [["0", "", "0.25", "0.75"], ["1", "1", "0.25", "0.75"]]


def test_topics_list_their_words_in_lower_case_with_ties_by_column(tmp_path):
    topics = Topics.from_components(
        np.array([[0.2, 0.6, 0.2], [0.1, 0.1, 0.8]]), ["fox", "New York", "=sum"], np.array([0.5, 0.5])
    )
    write_records(tmp_path / "a.csv", topics.build_records(2))
    assert read_rows(tmp_path / "a.csv") == [
        ["topic", "name", "share", "words"],
        ["0", "New York, fox, =sum", "0.5", "new_york fox"],
        ["1", "'=sum, fox, New York", "0.5", "'=sum fox"],
    ]


def test_a_failed_write_leaves_no_file_or_directory(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_files(tmp_path / "x/y/a", ["-b"], overwrite=False) as (first, _):
        first.write_text("done")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_locked_result_fails_before_any_write(tmp_path, monkeypatch):
    write_directory(tmp_path, dict.fromkeys("ab", lambda path: path.write_text("old")), overwrite=False)
    original_open = Path.open

    def open_or_deny(path, *arguments, **options):
        if path.name == "b":
            raise PermissionError
        return original_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_or_deny)
    with pytest.raises(InputError, match="open in another program"):
        write_directory(tmp_path, dict.fromkeys("ab", lambda path: path.write_text("new")), overwrite=True)
    assert (tmp_path / "a").read_text() == "old"


def test_writes_proportions_with_eight_digits_aligned_with_ids(tmp_path):
    table = 10 ** np.random.default_rng(0).uniform(-40, 0, (700, 200))
    table[0, :4] = 0, 1, 1e-300, 5e-324
    ids = list(map(str, range(700)))
    with open_csv(tmp_path / "a.csv", list_proportion_columns(200)) as file:
        write_doc_topics(file, DocTopics(ids, np.ones(700), np.zeros(700), table))
    _, *rows = read_rows(tmp_path / "a.csv")
    assert [row[0] for row in rows] == ids
    np.testing.assert_allclose(np.array(rows, float)[:, 3:], table, rtol=5.1e-8, atol=1e-308)
