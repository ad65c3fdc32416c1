"""Duplicate short texts and frequent words are retained in the vocabulary, the topics and the topic proportions."""

import csv
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import NMF

import topicdice as td
from topicdice.corpus import loader


@pytest.fixture(scope="module")
def survey_texts(text_factory):
    """180 of 240 answers are one word, and two other answers contain it."""
    other_texts = text_factory("fruit", "tools", "birds", n=60)
    other_texts[0], other_texts[3] = other_texts[0] + " overpriced", other_texts[3] + " overpriced"
    return [text for other_text in other_texts for text in (other_text, *["Overpriced!"] * 3)]


def fit_model(texts, estimator=None, **options):
    return td.TopicModel(estimator or td.LDA(4, random_state=0)).fit(texts, **options)


def get_topic_proportion(model, word):
    """Return the proportion of the single topic whose top word is `word`."""
    (topic,) = [topic for topic, words in enumerate(model.top_words(1)) if words == [word]]
    return model.topics_.shares[topic]


@pytest.mark.parametrize(
    "estimator",
    [
        td.LDA(4, random_state=0),
        td.LDA(20, random_state=0),
        td.LDA(4, method="gibbs", random_state=0),
        td.PLSA(4, random_state=0),
        td.UnigramMixture(4, random_state=0),
        td.HPLSA(random_state=0),
        NMF(4, random_state=0),
    ],
    ids=repr,
)
def test_frequent_text_forms_one_topic_with_its_document_proportion(survey_texts, estimator):
    assert get_topic_proportion(fit_model(survey_texts, estimator), "overpriced") == pytest.approx(0.75, abs=0.03)


def test_each_frequent_text_forms_separate_topic(text_factory):
    texts = [*text_factory("fruit", "tools", n=40), *["too slow"] * 100, *["poor signal"] * 40, *["太贵了"] * 20]
    model = fit_model(texts, td.LDA(5, random_state=0))
    proportions = dict(zip(model.topics_.names, model.topics_.shares, strict=True))
    assert_allclose([proportions["slow"], proportions["poor, signal"], proportions["贵"]], [0.5, 0.2, 0.1], atol=0.02)


def test_streamed_fit_with_duplicates_across_shards_matches_in_memory_fit(survey_texts, monkeypatch):
    texts = [*survey_texts, *[" ".join(survey_texts[:40])] * 3, *survey_texts[:8]]
    monkeypatch.setattr(loader, "SHARD_BYTES", 500)
    expected, streamed = fit_model(texts), fit_model(texts, memory="4GB")
    assert streamed.vectorizer_.to_json() == expected.vectorizer_.to_json()
    assert streamed.summary_ == expected.summary_ and expected.summary_.repeats == 2
    assert_array_equal(streamed.components_, expected.components_)
    assert_allclose(streamed.topics_.shares, expected.topics_.shares)


def test_short_passages_of_duplicate_document_count_once(text_factory):
    texts = [*text_factory("fruit", "tools", n=40), "\n\n".join(text_factory("birds", n=6))]
    model = td.TopicModel(td.LDA(3, random_state=0), split="paragraphs")
    expected = model.fit(texts).components_
    assert_array_equal(model.fit([*texts, *texts[-1:] * 50]).components_, expected)


def test_frequent_text_does_not_increase_automatic_min_df(text_factory):
    texts = [*text_factory("fruit", n=30), "quince apple", "quince melon", *["fine"] * 20_000]
    assert {"quince", "fine"} <= set(td.Vectorizer().fit(texts).vocabulary_)


def test_word_in_every_document_ranks_first_in_one_topic_before_and_after_load(text_factory, tmp_path):
    model = fit_model([f"Budget, budget. {text}" for text in text_factory("fruit", "tools", "birds", "music")])
    assert model.top_words(1, by="probability") == [["budget"]] * 4
    assert Counter(word for words in model.top_words(5) for word in words)["budget"] == 1
    assert sum(name.startswith("budget") for name in model.topics_.names) == 1
    model.save(tmp_path / "model.topicdice")
    assert td.load(tmp_path / "model.topicdice").top_words(5) == model.top_words(5)


def test_detects_phrase_whose_first_word_occurs_mostly_in_another_phrase():
    rng = np.random.default_rng(0)
    background_words = [f"w{first}{second}" for first in "abcdefghij" for second in "abcdefghij"]
    terms = ["solar panel"] * 10 + ["solar wind", "wind"]
    texts = [" ".join(" ".join([*rng.choice(background_words, 17), term]) for term in terms) for _ in range(60)]
    assert {"solar_panel", "solar_wind"} <= set(td.Vectorizer().fit(texts).vocabulary_)


def test_documents_of_rare_words_are_not_reported_as_empty(text_factory):
    with pytest.warns(UserWarning, match="No known words"):
        summary = fit_model([*text_factory("fruit", "tools"), "zither marimba", "kazoo", " ", None]).summary_
    assert "124 documents: 2 empty, 2 with no known words." in str(summary)


def test_table_and_report_show_proportion_of_frequent_text(survey_texts, tmp_path):
    model = fit_model(survey_texts, td.PLSA(4, random_state=0))
    model.write(tmp_path / "out")
    with (tmp_path / "out" / "topics.csv").open(encoding="utf-8-sig") as file:
        proportions = {row["name"]: float(row["share"]) for row in csv.DictReader(file)}
    assert proportions["overpriced"] == pytest.approx(0.75, abs=0.02)
    model.report(tmp_path / "new.html", survey_texts)
    for path in (tmp_path / "out" / "report.html", tmp_path / "new.html"):
        assert f"{proportions['overpriced']:.1%}" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", ["numbers", "Stop words", "own stop list", "fewer than 2 ", "more than 100 ", "the 9 most", "over 40"]),
        ("zh", ["数字", "已去除停用词", "自定义停用词", "少于 2 篇", "多于 100 篇", "最常见的 9 个", "超过 40 个"]),
    ],
)
def test_methods_paragraph_lists_every_token_filter(text_factory, language, expected, tmp_path):
    texts = [f"Budget. {text}" for text in text_factory("fruit", "tools")]
    texts += ["kazoo apple melon lemon cherry peach grape mango", *[" ".join(texts[:9])] * 2]
    vectorizer = td.Vectorizer(stop_words=["drill"], max_df=100, max_features=9)
    td.TopicModel(td.LDA(2, random_state=0), vectorizer).fit(texts).report(tmp_path / "r.html", language=language)
    paragraph = (tmp_path / "r.html").read_text(encoding="utf-8").partition('id="paragraph">')[2].partition("</p>")[0]
    assert [phrase for phrase in expected if phrase not in paragraph] == []
