"""Hierarchical topic models through the command line and TopicModel."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import topicdice as td
from topicdice.cli import main

NODE_WORDS = {
    "": "today people story",
    "food": "taste kitchen dinner",
    "food/bread": "flour yeast crust",
    "food/fruit": "plum ripe orchard",
    "sport": "match player score",
    "sport/chess": "pawn knight bishop",
    "sport/golf": "putt fairway caddie",
}
LABELS = [name for name in NODE_WORDS if "/" in name] * 20
RNG = np.random.default_rng(0)
TEXTS = [
    " ".join(RNG.choice(f"{NODE_WORDS['']} {NODE_WORDS[label.split('/')[0]]} {NODE_WORDS[label]}".split(), 30))
    for label in LABELS
]
FIT_COMMAND = ["fit", "posts.csv", "--out", "out", "--raw"]


@pytest.fixture(autouse=True)
def input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("posts.csv").write_text("text,Category\n" + "".join(map("{},{}\n".format, TEXTS, LABELS, strict=True)))


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("model", "tree"), [("hplsa", "2,2"), ("masha", "auto")])
def test_tree_appears_in_stdout_tables_and_report(model, tree, capsys):
    assert main([*FIT_COMMAND, "--model", model, "--tree", tree]) == 0
    stdout, nodes = capsys.readouterr().out, read_rows("out/tree.csv")
    node_words = [frozenset(node["words"].split()[:3]) for node in nodes]
    paths = {frozenset(words.split()): name for name, words in NODE_WORDS.items()}
    assert set(node_words) == set(paths)
    for node, words, line in zip(nodes[1:], node_words[1:], stdout.splitlines()[2:], strict=True):
        assert paths[node_words[int(node["parent"])]] == paths[words].rpartition("/")[0]
        assert f"─ {node['name'][-1]}: {node['words'].split()[0]}" in line and line[:5].strip() == node["topic"]
    assert [node["topic"] for node in nodes] == ["", "", "0", "1", "", "2", "3"]
    for document, row in zip(read_rows("out/documents.csv"), read_rows("out/nodes.csv"), strict=True):
        assert (row["id"], row["B/A"], float(row["(all)"])) == (document["id"], document["topic_2"], 1)
        assert float(row["A"]) == pytest.approx(float(row["A/A"]) + float(row["A/B"]))
    assert 'id="tree"' in Path("out/report.html").read_text("utf-8")

    assert main(["topics", "out"]) == 0 and capsys.readouterr().out == stdout
    assert main(["topics", "out", "--json", "--words", "3"]) == 0
    for record, row in zip(json.loads(capsys.readouterr().out), read_rows("out/topics.csv"), strict=True):
        root, branch, leaf = (paths[frozenset(node["words"])] for node in record["path"])
        assert (root, branch) == ("", leaf.split("/")[0])
        assert record["words"] == record["path"][-1]["words"] == row["words"].split()[:3]
    assert main(["transform", "out", "posts.csv", "--out", "new.csv"]) == 0
    assert read_rows("new-nodes.csv") == read_rows("out/nodes.csv")
    assert main(["evaluate", "out", "posts.csv"]) == 0 and "perplexity" in capsys.readouterr().out
    assert main(["generate", "out", "--documents", "3"]) == 0 and len(capsys.readouterr().out.split()) == 90
    assert main([*FIT_COMMAND, "--overwrite", "--topics", "2"]) == 0
    assert not Path("out/tree.csv").exists() and not Path("out/nodes.csv").exists()


def test_new_documents_are_classified_into_provided_taxonomy(capsys):
    Path("tree.txt").write_text("sport\n  golf\n  chess\nfood\n  fruit\n  bread\n")
    assert main([*FIT_COMMAND, "--model", "hplsa", "--label", "category", "--tree", "tree.txt"]) == 0
    stdout = capsys.readouterr().out
    assert "│  ├─ golf: " in stdout.splitlines()[3]
    Path("new.txt").write_text("a ripe plum\nthe knight takes the pawn\nthe player won the match on score\n")
    assert main(["transform", "out", "new.txt", "--out", "new.csv"]) == 0
    assert [row["name"] for row in read_rows("new.csv")][:2] == ["food/fruit", "sport/chess"]
    ambiguous_row = read_rows("new-nodes.csv")[2]
    assert float(ambiguous_row["sport"]) > 0.9 and 0.2 < float(ambiguous_row["sport/golf"]) < 0.8

    assert main(["fit", "--settings", "out/settings.json", "--out", "again"]) == 0
    assert read_rows("again/nodes.csv") == read_rows("out/nodes.csv")
    code = "from topicdice.cli import main; main(['topics', 'out']); import sys; print(*sys.modules)"
    subprocess_output = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.decode()
    assert subprocess_output.startswith(stdout) and not {"sklearn", "numba", "polars"} & set(subprocess_output.split())


@pytest.mark.parametrize(("separator", "size_option"), [(".", "--tree 2,2"), ("_", "--topics 4")])
def test_labels_without_slashes_are_learned_with_matching_tree_size(separator, size_option):
    Path("posts.csv").write_text(Path("posts.csv").read_text().replace("/", separator))
    assert main([*FIT_COMMAND, "--model", "masha", "--label", "category", *size_option.split()]) == 0
    assert [row["name"].replace(separator, "/") for row in read_rows("out/documents.csv")] == LABELS


def test_taxonomy_without_labels_sets_only_tree_shape(capsys):
    Path("tree.json").write_text('{"food": ["bread", "fruit"], "sport": null}')
    assert main([*FIT_COMMAND, "--model", "hplsa", "--tree", "tree.json"]) == 0
    assert "only the taxonomy's shape" in capsys.readouterr().err
    assert [row["name"] for row in read_rows("out/tree.csv")] == ["(all)", "A", "A/A", "A/B", "B"]


def test_labels_remain_aligned_with_duplicates_empty_texts_and_passages():
    texts, labels = [TEXTS[0], "", TEXTS[1], *TEXTS], [LABELS[0], LABELS[1], None, *LABELS]
    model = td.TopicModel(td.MASHA(), td.Vectorizer(max_df=1.0), split=15)
    with pytest.warns(UserWarning, match="1 document without a label|No known words in 1"):
        model.fit(texts, labels)
    assert model.predict(TEXTS).tolist() == LABELS
    assert [node["name"] for node in model.nodes()][1:] == list(NODE_WORDS)[1:]
    assert_allclose(model.node_probabilities(TEXTS), model.tree_.node_probabilities(model.doc_topic_[3:]))
    with pytest.raises(td.InputError, match="LDA has no tree"):
        td.TopicModel(td.LDA(2)).fit(TEXTS).nodes()


def test_saved_estimator_prints_tree_with_single_child_nodes_collapsed(capsys):
    counts, labels = td.Vectorizer(raw=True).fit_transform(TEXTS), [label.replace("/", "/a/") for label in LABELS]
    td.MASHA().fit(counts, [label.replace("golf", "golf/tee") for label in labels]).save("bare.topicdice")
    assert main(["topics", "bare.topicdice"]) == 0
    tree_lines = [line[14:].split(":")[0] for line in capsys.readouterr().out.splitlines()[1:]]
    assert tree_lines == [
        "(all)",
        "├─ food/a",
        "│  ├─ bread",
        "│  └─ fruit",
        "└─ sport/a",
        "   ├─ chess",
        "   └─ golf/tee",
    ]


def test_labels_are_escaped_against_formula_injection():
    labels = [f"={label}" for label in LABELS]
    td.TopicModel(td.MASHA(), td.Vectorizer(raw=True)).fit(TEXTS, labels).write("out")
    assert "'=food/bread" in read_rows("out/nodes.csv")[0] and read_rows("out/tree.csv")[1]["name"] == "'=food"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--tree 2,2", "no setting --tree"),
        ("--label category", "set --model to HPLSA or MASHA"),
        ("--model masha --tree 2;2", "a shape such as 4,3"),
        ("--model masha --tree 2,2 --topics 5", "has 4 leaves"),
        ("--model masha --label kind", "no column 'kind'; set --label to one of 'Category'"),
        ("--model masha --label text", "both the labels and the texts"),
        ("--model masha --label category --tree 4", "another shape than --tree; omit it"),
        ("--model masha --label category --tree short.txt", "'sport/chess' of document 3 is not in the taxonomy"),
        ("--model masha --label category --tree cycle.csv", "cycle.csv. The taxonomy has a cycle"),
        ("--model masha --label category --memory 2GB", "omit --memory"),
    ],
)
def test_invalid_input_prints_error_and_writes_no_output(options, message, capsys):
    Path("short.txt").write_text("food/bread\nfood/fruit\nsport/golf\n")
    Path("cycle.csv").write_text("category,parent\nfood,sport\nsport,food\n")
    assert main([*FIT_COMMAND, *options.split()]) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()
