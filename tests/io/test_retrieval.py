import numpy as np
import polars as pl
import pytest

from topicdice import InputError
from topicdice.io.readers.retrieval import read_judgments, read_queries, write_run


def write_file(directory, text, name="qrels.tsv", encoding="utf-8"):
    (directory / name).write_bytes(text.encode(encoding))
    return directory / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "query-id\tcorpus-id\tscore\nq1\t007\t2\nq1\td2\t0\n",
        "q1\t007\t2\r\nq1\td2\t0",
        "q1 0 007 2\nq1  0  d2  0 \n",
        "q1\tQ0\t007\t2\nq1\tQ0\td2\t0\nq1\tQ0\td2\t0\n",
        'Judgments of May, second round\n\nScore;Corpus ID;Query ID;\n2,0;"007";q1;\n;;;\n0;d2;q1;\n',
        "q1\t007\t2.00E+00\nq1\td2\t0e0\n",
        "a,b,c\nq1, 007, 2\n\nq1, d2, 0\n",
    ],
)
def test_reads_judgment_file_variants(tmp_path, text, encoding):
    assert read_judgments(write_file(tmp_path, text, encoding=encoding)) == {"q1": {"007": 2, "d2": 0}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no judgments"),
        ("query-id\tcorpus-id\n1\t2\n", "no judgments"),
        ("1\t2\t1\n1\t3\n", "Line 2 "),
        ("query-id\tcorpus-id\tscore\n1\t3\tyes\n", "Line 2 "),
        ("1\t2\t1\n1\t2\t0\n", "another score"),
    ],
)
def test_rejects_invalid_judgments(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_judgments(write_file(tmp_path, text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.jsonl", '{"_id": "07", "text": "red fox", "metadata": {}}\n{"_id": 9, "text": "owls at night"}\n'),
        ("q.csv", "qid,text\n07,red fox\n9,owls at night\n"),
        ("q.csv", "topic,query\n07,red fox\n9,owls at night\n"),
        ("q.tsv", "07\tred fox\n9\towls at night\n"),
        ("q.tsv", "query_id\tquery\n07\tred fox\n9\towls at night\n"),
    ],
)
def test_queries_keep_their_ids(tmp_path, name, text):
    assert read_queries(write_file(tmp_path, text, name), []) == {"07": "red fox", "9": "owls at night"}


@pytest.mark.parametrize("name", ["q.tsv", "q.txt"])
def test_first_query_is_not_detected_as_header(tmp_path, name):
    queries = {"PLAIN-3": "battery life", "PLAIN-7": "why is my parcel late", "q9": "keys that stick together"}
    warning_messages = []
    assert (
        read_queries(write_file(tmp_path, "\n".join(map("\t".join, queries.items())), name), warning_messages)
        == queries
    )
    assert warning_messages == []


def test_rejects_query_without_id(tmp_path):
    with pytest.raises(InputError, match=r"Query 2 in .* has no id"):
        read_queries(write_file(tmp_path, "id,text\n1,red fox\n,blue hen\n", "q.csv"), [])


def test_rejects_duplicate_query_id(tmp_path):
    with pytest.raises(InputError, match="the id '1'"):
        read_queries(write_file(tmp_path, '{"_id": 1, "text": "a"}\n' * 2, "q.jsonl"), [])


def test_a_run_has_six_fields_on_each_line(tmp_path):
    write_run(tmp_path / "run", {"q 1": [("my\tfile.txt", 0.5), ("文", 0.25)], "none": []})
    lines = (tmp_path / "run").read_text("utf-8").splitlines()
    assert lines == ["q%201 Q0 my%09file.txt 1 0.5 topicdice", "q%201 Q0 文 2 0.25 topicdice"]


def test_sorting_a_run_by_score_keeps_the_order_of_ties(tmp_path):
    scores = [2.0, 2.0, 2.0, 0.7 + 1e-12, 0.7, 0.0, 0.0, -0.25, -0.25]
    write_run(tmp_path / "run", {"q": list(zip("abcdefghi", scores, strict=True))})
    output_scores = np.loadtxt(tmp_path / "run", np.float32, usecols=4)
    assert (np.diff(output_scores) < 0).all()
    assert output_scores == pytest.approx(scores, abs=1e-6)


@pytest.mark.parametrize("writer", ["write_excel", "write_ndjson", "write_parquet"])
def test_reads_judgments_from_each_table_format(writer, tmp_path):
    path = tmp_path / f"a.{writer.removeprefix('write_').replace('excel', 'xlsx')}"
    getattr(pl.DataFrame({"score": [1, 0], "query-id": ["q1", "q1"], "corpus-id": ["007", "d2"]}), writer)(path)
    assert read_judgments(path) == {"q1": {"007": 1, "d2": 0}}


@pytest.mark.parametrize("layout", ["{}", "```tsv\n{}```\n"])
def test_the_ids_of_queries_may_follow_their_texts(layout, tmp_path):
    queries = {"q7": "battery life of phones", "q8": "a parcel that was lost", "q9": "dim screen in the sun"}
    (tmp_path / "q.tsv").write_text(layout.format("".join(f"{text}\t{id}\n" for id, text in queries.items())))
    assert read_queries(tmp_path / "q.tsv", []) == queries


@pytest.mark.parametrize(
    "content",
    [
        "1 0 a,_b,_c 1\n2 0 d 0\n",
        "1\t0 a,_b,_c 1\n2\t0 d  0\n",
        "1 0 a,_b,_c 1\n\n2\t0\td\t0\n",
        "1\ta,_b,_c 1\n2 d\f0",
    ],
)
def test_any_whitespace_separates_trec_judgments(tmp_path, content):
    (path := tmp_path / "qrels.txt").write_text(content)
    assert read_judgments(path) == {"1": {"a,_b,_c": 1}, "2": {"d": 0}}
