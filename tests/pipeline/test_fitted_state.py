"""A fitted model's attributes are consistent with its saved file, its copies and its written results."""

import copy
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.decomposition import LatentDirichletAllocation

import topicdice as td
from topicdice.cli import main
from topicdice.io.archive.container import read_archive, write_archive


class CustomLDA(td.LDA):
    def __init__(self, topic_count=3, label="custom"):
        super().__init__(topic_count, random_state=0)
        self.topic_count, self.label = topic_count, label


@pytest.fixture
def texts(text_factory):
    return text_factory("fruit", "tools", "birds")


@pytest.fixture
def model(texts):
    return td.TopicModel(td.LDA(3, random_state=0)).fit(texts)


@pytest.mark.parametrize("key", [1100, np.int64(1100), "1100"])
def test_a_large_seed_key_is_a_topic_index(key):
    counts = np.random.default_rng(0).poisson(1.0, (20, 12))
    estimator = td.LDA(1101, seed_words={key: [7]}, max_iter=3, random_state=0).fit(counts)
    assert estimator.components_[:, 7].argmax() == 1100


@pytest.mark.parametrize("seed_words", [{-2: ["apple"]}, {"-2": ["apple"]}, {1.5: ["apple"]}, {True: ["apple"]}])
def test_an_invalid_seed_key_raises(texts, seed_words):
    with pytest.raises(ValueError, match=r"seed_words key .* is invalid"):
        td.TopicModel(td.LDA(3, seed_words=seed_words)).fit(texts)


def test_seed_indices_are_unique_and_in_range_and_a_year_string_is_a_name(texts):
    with pytest.raises(ValueError, match="several keys for topic 1"):
        td.TopicModel(td.LDA(3, seed_words={1: ["apple"], "1": ["hammer"]})).fit(texts)
    with pytest.raises(ValueError, match="need 2025 topics"):
        td.TopicModel(td.LDA(3, seed_words={2024: ["apple"]})).fit(texts)
    assert td.TopicModel(td.LDA(3, seed_words={"2024": ["apple"]})).fit(texts).topics_.names[0] == "2024"


@pytest.mark.parametrize("memory", [None, "2GB"])
def test_partial_fit_on_the_estimator_updates_all_results(texts, text_factory, tmp_path, memory):
    model = td.TopicModel(td.LDA(3, random_state=0)).fit(texts, memory=memory).rename({1: "Custom"})
    previous_components = model.components_.copy()
    model.estimator_.partial_fit(model.vectorizer_.transform(text_factory("fruit", seed=2)))
    assert_array_equal(model.doc_topic_, model.transform(texts))
    model.write(tmp_path)
    loaded = td.load(tmp_path)
    assert not np.allclose(model.components_, previous_components)
    assert_array_equal(model.components_, loaded.components_)
    assert model.topics_.build_records(5) == loaded.topics_.build_records(5)
    assert loaded.topics_.names[1] == "Custom"


def test_an_in_place_partial_fit_updates_the_topics(texts, text_factory):
    model = td.TopicModel(LatentDirichletAllocation(3, random_state=0, max_iter=2)).fit(texts)
    weights = model.estimator_.partial_fit(model.vectorizer_.transform(text_factory("fruit"))).components_
    assert np.allclose(model.components_, weights / weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("copy_model", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_of_streamed_model_preserves_results(texts, tmp_path, copy_model):
    model = td.TopicModel(td.LDA(3, random_state=0)).fit(
        pl.DataFrame({"text": texts, "shop": ["a", "b"] * 60}), by="shop", memory="2GB"
    )
    copied = copy_model(model)
    model.write(tmp_path / "original")
    expected_doc_topic, expected_documents = model.doc_topic_, model.top_documents(0)
    model.fit(texts[:30])
    copied.write(tmp_path / "copy")
    assert_array_equal(copied.doc_topic_, expected_doc_topic)
    assert copied.top_documents(0) == expected_documents
    for name in ("documents.csv", "topics.csv", "by_shop.csv"):
        assert (tmp_path / "copy" / name).read_bytes() == (tmp_path / "original" / name).read_bytes()


def test_set_params_applies_only_to_next_fit(model, texts, tmp_path):
    expected = model.transform(texts)
    model.set_params(split=3, runs=2).save(tmp_path / "model")
    model.write_transform(texts, tmp_path / "shares.csv")
    assert_array_equal(model.transform(texts), expected)
    assert_array_equal(td.load(tmp_path / "model").transform(texts), expected)
    assert not (tmp_path / "shares-passages.csv").exists()
    assert model.refresh(texts).results_.passages is None
    assert model.fit(texts).results_.passages is not None


def test_a_subclass_is_saved_as_its_base_class(texts, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    model = td.TopicModel(CustomLDA()).fit(tmp_path / "texts.txt")
    model.write(tmp_path / "first")
    model.estimator_.save(tmp_path / "estimator")
    assert_array_equal(td.load(tmp_path / "first").transform(texts), model.transform(texts))
    assert type(td.load(tmp_path / "estimator")) is td.LDA
    assert main(["fit", "--settings", str(tmp_path / "first"), "--out", str(tmp_path / "second")]) == 0
    assert_array_equal(td.load(tmp_path / "second").components_, model.components_)


def test_a_refit_reports_the_current_release(model, texts, tmp_path):
    model.save(tmp_path / "model")
    header, arrays = read_archive(tmp_path / "model")
    write_archive(tmp_path / "old", header | {"release": "0.0.1.dev7"}, arrays)
    loaded = td.load(tmp_path / "old")
    assert "0.0.1.dev7" in loaded.report(data=texts)
    assert "0.0.1.dev7" not in loaded.fit(texts).report()


def test_csv_and_workbook_merge_topics_with_same_name_identically(model, text_factory, tmp_path):
    fruit, tools, birds = (text_factory(planted_topic, n=1)[0].split() for planted_topic in ("fruit", "tools", "birds"))
    mixed_texts = [" ".join(fruit[:4] + tools[:5] + birds[:6]), " ".join(fruit[:1] + birds)]
    fruit_topic, tools_topic, birds_topic = model.doc_topic_[:3].argmax(axis=1).tolist()
    model.rename({fruit_topic: "Goods", tools_topic: "goods"})
    model.write_transform(mixed_texts, tmp_path / "shares.csv")
    model.write_transform(mixed_texts, tmp_path / "shares.xlsx")
    assert model.transform(mixed_texts).argmax(axis=1).tolist() == [birds_topic, birds_topic]
    assert pl.read_csv(tmp_path / "shares.csv")["topic"].to_list() == [tools_topic, birds_topic]
    assert pl.read_excel(tmp_path / "shares.xlsx", engine="openpyxl")["topic"].to_list() == [tools_topic, birds_topic]
