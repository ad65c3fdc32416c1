import json

import pytest

import topicdice as td
from topicdice.cli import main

TEXTS = {"a1": "cats sleep all day", "a2": "why cats sleep", "a3": "trains run late", "a4": "rain in spring"}


@pytest.mark.parametrize(("relevant_id", "expected_top_id"), [("a2", "a2"), ("a1", "a1")])
def test_a_hit_with_the_id_of_its_query_is_dropped_unless_relevant(relevant_id, expected_top_id, tmp_path, capsys):
    index = td.SearchIndex("bm25").fit([{"id": id, "text": text} for id, text in TEXTS.items()])
    assert index.evaluate(index.run({"a1": TEXTS["a1"]}), {"a1": {relevant_id: 1}}).ndcg_at_10 == 1

    index.save(tmp_path / "index")
    (tmp_path / "queries.jsonl").write_text(json.dumps({"_id": "a1", "text": TEXTS["a1"]}))
    (tmp_path / "qrels.tsv").write_text(f"query-id\tcorpus-id\tscore\na1\t{relevant_id}\t1\n")
    file_options = [
        "--queries",
        tmp_path / "queries.jsonl",
        "--qrels",
        tmp_path / "qrels.tsv",
        "--run",
        tmp_path / "run",
    ]
    assert main(["search", *map(str, [tmp_path / "index", *file_options]), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ndcg_at_10"] == 1
    assert (tmp_path / "run").read_text().split()[2] == expected_top_id
