"""The fit, transform and generate commands for each value of --model."""

import csv
from pathlib import Path

import pytest

import topicdice as td
from topicdice.cli import main

SAMPLE = Path(__file__).parents[1] / "samples" / "reviews.csv"


def run_cli(*arguments):
    return main(list(map(str, arguments)))


@pytest.mark.parametrize(
    "model_options",
    [
        "lda",
        "lda --method gibbs",
        "lda --method variational --batch-size 4 --max-iter 5",
        "plsa --method hybrid --smoothing auto",
        "mixture",
        "unigram",
        "bayesian-unigram --word-prior 0.5",
    ],
)
def test_model_supports_fit_transform_and_generate(model_options, tmp_path, capsys):
    assert run_cli("fit", SAMPLE, "--out", tmp_path, "--topics", 3, "--seed", 1, "--model", *model_options.split()) == 0
    assert ("has one topic" in capsys.readouterr().err) == ("unigram" in model_options)
    with (tmp_path / "topics.csv").open(encoding="utf-8-sig") as file:
        topic_count = len(list(csv.DictReader(file)))
    assert topic_count == (1 if "unigram" in model_options else 3)
    assert run_cli("transform", tmp_path, SAMPLE, "--out", tmp_path / "again.csv") == 0
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "documents.csv").read_bytes()

    exit_code = run_cli("generate", tmp_path, "--documents", 4, "--length", 7, "--show-topics")
    captured = capsys.readouterr()
    if "plsa" in model_options:
        assert exit_code == 2 and "PLSA has no generative model of new documents" in captured.err
        return
    texts = [[token.rsplit("/", 1) for token in line.split()] for line in captured.out.splitlines()]
    model = td.load(tmp_path / "model.topicdice")
    assert [len(text) for text in texts] == [7] * 4
    assert all(word in model.vocabulary_ and int(topic) < topic_count for text in texts for word, topic in text)
    assert model.generate(4, 7, random_state=0) == [" ".join(word for word, _ in text) for text in texts]
